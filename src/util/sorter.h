/*
 * Sorting rows within work_mem.
 */
#ifndef DLT_SORTER_H
#define DLT_SORTER_H

#include "nodes/pg_list.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"

#include "util/query.h"

extern Tuplesortstate *sorter_begin(TupleDesc desc, List *columns);
extern Tuplesortstate *sorter_begin_sized(TupleDesc desc, List *columns, int kilobytes);
extern void sorter_finish(Tuplesortstate *sort, TupleDesc desc, RowSink sink);
extern Tuplesortstate *sorter_begin_int64(void);
extern SortSupport sorter_comparators(TupleDesc desc, List *columns);
extern bool type_is_sortable(Oid type);

#endif
