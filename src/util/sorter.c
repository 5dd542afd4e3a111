/*
 * Sorting rows within work_mem: ascending, by each type's default order, with nulls last.
 * Columns are counted from 0.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "util/sorter.h"

static Oid
less_than(Oid type)
{
	return lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
}

bool
type_is_sortable(Oid type)
{
	return OidIsValid(less_than(type));
}

Tuplesortstate *
sorter_begin(TupleDesc desc, List *columns)
{
	return sorter_begin_sized(desc, columns, work_mem);
}

Tuplesortstate *
sorter_begin_sized(TupleDesc desc, List *columns, int kilobytes)
{
	int count = list_length(columns);
	AttrNumber *numbers = palloc(sizeof(AttrNumber) * count);
	Oid *operators = palloc(sizeof(Oid) * count);
	Oid *collations = palloc(sizeof(Oid) * count);

	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, list_nth_int(columns, i));

		numbers[i] = list_nth_int(columns, i) + 1;
		operators[i] = less_than(column->atttypid);
		collations[i] = column->attcollation;
	}
	return tuplesort_begin_heap(desc, count, numbers, operators, collations,
								palloc0(sizeof(bool) * count), kilobytes, NULL, TUPLESORT_NONE);
}

/* Sort, pass each row to the sink, and free the sorter. */
void
sorter_finish(Tuplesortstate *sort, TupleDesc desc, RowSink sink)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);

	tuplesort_performsort(sort);
	while (tuplesort_gettupleslot(sort, true, false, slot, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		sink_put(sink, row_context, slot);
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplesort_end(sort);
	MemoryContextDelete(row_context);
}

Tuplesortstate *
sorter_begin_int64(void)
{
	return tuplesort_begin_datum(INT8OID, less_than(INT8OID), InvalidOid, false, work_mem, NULL,
								 TUPLESORT_NONE);
}

/* One for each column, for ApplySortComparator(). */
SortSupport
sorter_comparators(TupleDesc desc, List *columns)
{
	SortSupport comparators = palloc0(sizeof(SortSupportData) * list_length(columns));

	for (int i = 0; i < list_length(columns); i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, list_nth_int(columns, i));

		comparators[i].ssup_cxt = CurrentMemoryContext;
		comparators[i].ssup_collation = column->attcollation;
		comparators[i].ssup_attno = list_nth_int(columns, i) + 1;
		PrepareSortSupportFromOrderingOp(less_than(column->atttypid), &comparators[i]);
	}
	return comparators;
}
