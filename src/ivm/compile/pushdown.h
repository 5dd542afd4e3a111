/*
 * Pushing conditions down into subqueries.
 */
#ifndef DLT_PUSHDOWN_H
#define DLT_PUSHDOWN_H

#include "nodes/parsenodes.h"

extern Query *pushdown_into(Query *query, List **conditions, bool is_barrier);
extern List *pushdown_implied(List *known, int rtindex);

#endif
