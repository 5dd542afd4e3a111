/*
 * Columns that a query names only by way of a *, and has no use for.
 */
#ifndef DLT_UNREAD_H
#define DLT_UNREAD_H

#include "nodes/parsenodes.h"

#include "catalog/flow.h"

extern char *unread_find_user(const Flow *flow, Query *query, Oid relid, AttrNumber column);
extern bool unread_is_ignored(const Flow *flow, Query *query, Oid relid, AttrNumber column);
extern List *unread_remove(const Flow *flow, Query *query, Oid relid, AttrNumber column);

#endif
