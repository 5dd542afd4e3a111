/*
 * Compiling aggregates over one set of keys.
 */
#ifndef DLT_AGGREGATE_H
#define DLT_AGGREGATE_H

#include "ivm/compile/accumulator.h"

extern Rows *aggregate_compile(const InnerJoin *from, List *keys, List *calls, List *columns);
extern Rows *aggregate_distinct(Level *level, Rows *rows);
extern Rows *aggregate_input(const InnerJoin *from, List **keys, List *calls);

extern bool aggregate_can_merge(List *calls);
extern Groups *aggregate_groups(const InnerJoin *from, const Groups *finer, List *keys,
								List *calls);
extern Rows *aggregate_results(Level *level, const Groups *groups, List *keys, List *calls,
							   List *columns);

#endif
