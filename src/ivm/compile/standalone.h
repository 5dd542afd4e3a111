/*
 * A WITH item as a query of its own.
 */
#ifndef DLT_IVM_COMPILE_STANDALONE_H
#define DLT_IVM_COMPILE_STANDALONE_H

#include "nodes/parsenodes.h"

extern Query *standalone_query(List *queries, const RangeTblEntry *rte, List *numbers,
							   bool with_count);

#endif
