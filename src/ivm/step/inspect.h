/*
 * What a query's result depends on besides the rows of its tables.
 */
#ifndef DLT_INSPECT_H
#define DLT_INSPECT_H

#include "nodes/parsenodes.h"

extern char *inspect_why_unstable(Node *node);
extern bool inspect_follows_clock(Node *node);
extern char *inspect_why_no_log(Query *level, int rtindex, Oid owner);
extern char *inspect_why_not_inlined(Oid view, Oid owner);
extern bool inspect_holds_object_ids(Oid type);

#endif
