/*
 * Taking developers' copies out of the way of a change to production.
 */
#ifndef DLT_GIVE_WAY_H
#define DLT_GIVE_WAY_H

#include "access/attnum.h"

extern void give_way_to_change(Oid relid, AttrNumber column);

#endif
