/*
 * A WITH item as a query of its own.
 */
#ifndef DLT_ALONE_H
#define DLT_ALONE_H

#include "nodes/parsenodes.h"

extern Query *alone_query(List *queries, const RangeTblEntry *rte, List *numbers, bool with_count);

#endif
