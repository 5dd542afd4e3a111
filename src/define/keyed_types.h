/*
 * Keeping the types of a target's sequence and internal tables in step with its columns and flows.
 */
#ifndef DLT_KEYED_TYPES_H
#define DLT_KEYED_TYPES_H

#include "define/detach.h"

extern void keyed_types_follow(Migration *migration, const Dataset *dataset);

#endif
