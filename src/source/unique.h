/*
 * What a source's unique indexes promise.
 */
#ifndef DLT_UNIQUE_H
#define DLT_UNIQUE_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

extern bool unique_is_deferrable(Oid relid);
extern List *unique_columns(Oid relid);
extern bool unique_by_columns(Oid relid, const Bitmapset *columns, bool counts_nulls);

#endif
