/*
 * One pass over an index, for keys that come in its order.
 *
 * A "sweep" is a merge join of the caller's sorted keys with a B-tree.  Stepping over an entry
 * costs a small part of what a descent from the root does, and reads nothing from the table.  So
 * this pays when many of the index's keys are looked for.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "miscadmin.h"

#include "util/compat.h"
#include "util/sorter.h"
#include "write/sweep.h"

struct Sweep
{
	const RowKey *key;
	SortSupport comparators;
	Snapshot snapshot;
	IndexScanDesc scan;
	IndexFetchTableData *fetch;
	bool has_entry;		  /* the scan is not at its end */
	ItemPointerData last; /* of the last entry for the last key */
};

static void
step(Sweep *sweep)
{
	/* A scan keeps what it allocates, and we are called in contexts that do not last. */
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(sweep));

	CHECK_FOR_INTERRUPTS();
	sweep->has_entry = index_getnext_tid(sweep->scan, ForwardScanDirection) != NULL;
	MemoryContextSwitchTo(previous);
}

/* The B-tree must start with the key's columns: in order, ascending, and as the table has them. */
Sweep *
sweep_begin(Relation table, Relation index, Snapshot snapshot, const RowKey *key)
{
	Sweep *sweep = palloc0(sizeof(Sweep));
	List *columns = NIL;

	for (int i = 0; i < key->count; i++)
		columns = lappend_int(columns, key->columns[i]);
	sweep->key = key;
	sweep->comparators = sorter_comparators(key->desc, columns);
	sweep->snapshot = snapshot;
	sweep->fetch = table_index_fetch_begin(table);
	sweep->scan = index_beginscan(table, index, snapshot, NULL, 0, 0);
	sweep->scan->xs_want_itup = true;
	index_rescan(sweep->scan, NULL, 0, NULL, 0);
	step(sweep);
	return sweep;
}

static int
compare_entry(const Sweep *sweep, const TupleTableSlot *row)
{
	int order = 0;

	for (int i = 0; order == 0 && i < sweep->key->count; i++)
	{
		int column = sweep->key->columns[i];
		bool is_null;
		Datum value =
			index_getattr(sweep->scan->xs_itup, i + 1, sweep->scan->xs_itupdesc, &is_null);

		order = ApplySortComparator(value, is_null, row->tts_values[column],
									row->tts_isnull[column], &sweep->comparators[i]);
	}
	return order;
}

/*
 * Advance past a row's key, which must be above all earlier ones, and return how many index entries
 * it has.  Any of them may be for a row that is not visible.
 */
int64
sweep_past(Sweep *sweep, TupleTableSlot *row)
{
	int64 count = 0;

	slot_getallattrs(row);
	while (sweep->has_entry)
	{
		int order = compare_entry(sweep, row);

		if (order > 0)
			break;
		sweep->last = sweep->scan->xs_heaptid;
		count += order == 0;
		step(sweep);
	}
	return count;
}

/* Fetch the row of that key's last entry, if it is visible. */
bool
sweep_fetch_last(Sweep *sweep, TupleTableSlot *stored)
{
	bool has_more = false;

	return table_index_fetch_tuple(sweep->fetch, &sweep->last, sweep->snapshot, stored, &has_more,
								   NULL);
}

void
sweep_end(Sweep *sweep)
{
	table_index_fetch_end(sweep->fetch);
	index_endscan(sweep->scan);
}
