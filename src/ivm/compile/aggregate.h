/*
 * Compiling aggregates over one set of keys.
 */
#ifndef DLT_AGGREGATE_H
#define DLT_AGGREGATE_H

#include "ivm/compile/join.h"

extern Rows *aggregate_compile(const InnerJoin *from, List *keys, List *calls, List *columns);
extern Rows *aggregate_distinct(Level *level, Rows *rows);
extern Rows *aggregate_input(const InnerJoin *from, List **keys, List *calls);

#endif
