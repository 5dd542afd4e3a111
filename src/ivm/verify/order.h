/*
 * The calls whose result shows the order in which they met their rows.
 */
#ifndef DLT_VERIFY_ORDER_H
#define DLT_VERIFY_ORDER_H

#include "executor/tuptable.h"
#include "nodes/parsenodes.h"

extern const WindowClause *order_window_of(const Query *query, const WindowFunc *call);
extern int order_leeway(const Query *query, const Node *call);
extern uint64 order_hash_lists(const int *leeway, TupleTableSlot *row, uint64 seed);

#endif
