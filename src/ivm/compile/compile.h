/*
 * Compiling a view's query to steps.
 */
#ifndef DLT_COMPILE_H
#define DLT_COMPILE_H

#include "ivm/compile/level.h"

extern Step *steps_compile(Query *query, Oid owner);
extern Step *compile_subquery(Level *level, List *queries);
extern Step *compile_passing_order(Level *level, List *queries, List **order);
extern Rows *compile_existence(Level *level, List *queries, Query *query);

#endif
