/*
 * Reading a partition of a WINDOW step's state in order, from any place and in either direction.
 *
 * A B-tree scan cannot start at a row whose keys run in mixed directions or are null.  So the rows
 * from (a, b) on are read as a series of scans: those with the same a and a b from there on, and
 * then those with a later a.  Nulls take a scan of their own at each level.  The first key mostly
 * tells rows apart, so at first we seek by that alone, and skip the few rows that come too early.
 *
 * Rows are given as working rows, which last until the next call.  Call in a short-lived memory
 * context, and leave the row that was sought unchanged while reading from it.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_index.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "ivm/step/choice.h"
#include "ivm/window/index.h"
#include "ivm/window/reader.h"
#include "util/budget.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/role.h"

/* Skipping this many rows costs about as much as seeking by all keys. */
#define MAX_SKIPPED_ROWS 8

struct PartitionReader
{
	MemoryContext context;
	const Ordering *ordering;
	Relation table;
	WindowIndexes indexes;
	Snapshot snapshot;
	RowKey *partition;
	TupleTableSlot *stored;
	TupleTableSlot *row;

	ScanKeyData keys[INDEX_MAX_KEYS];
	FmgrInfo tests[INDEX_MAX_KEYS][BTMaxStrategyNumber]; /* looked up when first needed */
	IndexScanDesc scans[INDEX_MAX_KEYS + 1];			 /* by their number of keys */
	IndexScanDesc overlong_scan;
	IndexScanDesc scan; /* the one in progress */

	TupleTableSlot *sought;
	ScanDirection direction;
	int level;		/* the key that this scan ranges over, counted from the order's first; or -1 */
	bool is_second; /* it is the level's second scan, across the border of the nulls */
	int skipped_rows; /* -1 once the rows no longer come too early */

	Tuplesortstate *sort; /* the whole partition, if it is read that way */
	TupleTableSlot *sorted;
};

/* Open a WINDOW step's state for reading.  The caller must not have that table open. */
PartitionReader *
partition_reader_open(const Ordering *ordering)
{
	PartitionReader *self = palloc0(sizeof(PartitionReader));
	List *partition = NIL;

	foreach_ptr(SortKey, key, ordering->window->partition)
		partition = lappend_int(partition, sort_key_column(key));
	self->context = CurrentMemoryContext;
	self->ordering = ordering;
	self->indexes = window_indexes_open(ordering->step);
	self->table = table_open(internal_relation(ordering->step->state), AccessShareLock);
	self->snapshot = snapshot_register_current();
	self->partition = row_key_create(ordering->desc, partition, MATCH_VALUE);
	self->stored = table_slot_create(self->table, NULL);
	self->row = ordering_slot(ordering, &TTSOpsVirtual);
	self->sorted = ordering_slot(ordering, &TTSOpsMinimalTuple);
	return self;
}

/* See what has been written to the state since.  The snapshot is the reader's own copy. */
void
partition_reader_catch_up(PartitionReader *self)
{
	CommandCounterIncrement();
	self->snapshot->curcid = GetCurrentCommandId(false);
}

static void
set_null_key(PartitionReader *self, int place, int search)
{
	ScanKeyEntryInitialize(&self->keys[place], SK_ISNULL | search, (AttrNumber) (place + 1),
						   InvalidStrategy, InvalidOid, InvalidOid, InvalidOid, (Datum) 0);
}

static void
set_key(PartitionReader *self, int place, StrategyNumber strategy, Datum value)
{
	Relation index = self->indexes.ordered;
	FmgrInfo *test = &self->tests[place][strategy - 1];

	if (!OidIsValid(test->fn_oid))
	{
		Oid type = index->rd_opcintype[place];

		fmgr_info_cxt(get_opcode(get_opfamily_member(index->rd_opfamily[place], type, type,
													 (int16) strategy)),
					  test, self->context);
	}
	self->keys[place] = (ScanKeyData){.sk_attno = (AttrNumber) (place + 1),
									  .sk_strategy = strategy,
									  .sk_collation = index->rd_indcollation[place],
									  .sk_func = *test,
									  .sk_argument = value};
}

/* The column of the state, counted from 0, that is at a place of the index. */
static int
column_at(const PartitionReader *self, int place)
{
	return self->indexes.ordered->rd_index->indkey.values[place] - 1;
}

/* Have the first keys ask for the sought row's values. */
static void
set_equal_keys(PartitionReader *self, int count)
{
	TupleTableSlot *row = self->sought;

	for (int place = 0; place < count; place++)
	{
		int column = column_at(self, place);

		if (column < 0)
			set_key(
				self, place, BTEqualStrategyNumber,
				UInt64GetDatum(row_key_hash(self->partition, row->tts_values, row->tts_isnull)));
		else if (row->tts_isnull[column])
			set_null_key(self, place, SK_SEARCHNULL);
		else
			set_key(self, place, BTEqualStrategyNumber, row->tts_values[column]);
	}
}

static void
start_scan(PartitionReader *self, IndexScanDesc *scan, Relation index, int key_count)
{
	MemoryContext previous = MemoryContextSwitchTo(self->context);

	if (*scan == NULL)
		*scan = index_beginscan(self->table, index, self->snapshot, NULL, key_count, 0);
	index_rescan(*scan, self->keys, key_count, NULL, 0);
	self->scan = *scan;
	MemoryContextSwitchTo(previous);
}

static void
start_ordered_scan(PartitionReader *self, int key_count)
{
	start_scan(self, &self->scans[key_count], self->indexes.ordered, key_count);
}

/* Start the first scan of the level: the values beyond the sought one, and perhaps that one too. */
static bool
start_first_scan(PartitionReader *self, bool is_inclusive)
{
	int place = self->indexes.prefix + self->level;
	int column = column_at(self, place);
	bool is_descending = (self->indexes.ordered->rd_indoption[place] & INDOPTION_DESC) != 0;
	Datum value = self->sought->tts_values[column];

	self->is_second = false;
	if (self->sought->tts_isnull[column] && !is_inclusive)
		return false;
	if (self->sought->tts_isnull[column])
		set_null_key(self, place, SK_SEARCHNULL);
	else if (ScanDirectionIsForward(self->direction) != is_descending)
		set_key(self, place, is_inclusive ? BTGreaterEqualStrategyNumber : BTGreaterStrategyNumber,
				value);
	else
		set_key(self, place, is_inclusive ? BTLessEqualStrategyNumber : BTLessStrategyNumber,
				value);
	start_ordered_scan(self, place + 1);
	return true;
}

/* Start the second: the nulls that follow the values, or the values that follow the nulls. */
static bool
start_second_scan(PartitionReader *self)
{
	int place = self->indexes.prefix + self->level;
	bool is_null = self->sought->tts_isnull[column_at(self, place)];
	bool nulls_first = (self->indexes.ordered->rd_indoption[place] & INDOPTION_NULLS_FIRST) != 0;
	bool nulls_follow = ScanDirectionIsForward(self->direction) != nulls_first;

	self->is_second = true;
	if (self->level >= list_length(self->ordering->window->order) || is_null == nulls_follow)
		return false;
	set_null_key(self, place, is_null ? SK_SEARCHNOTNULL : SK_SEARCHNULL);
	start_ordered_scan(self, place + 1);
	return true;
}

/*
 * Start the next scan of the series, going out a level if need be.  False at the end of the
 * partition.
 */
static bool
start_next_scan(PartitionReader *self)
{
	while (self->level >= 0)
	{
		if (!self->is_second && start_second_scan(self))
			return true;
		if (--self->level >= 0 && start_first_scan(self, false))
			return true;
	}
	return false;
}

static void
seek_at_level(PartitionReader *self, int level)
{
	self->level = level;
	set_equal_keys(self, self->indexes.prefix + level);
	(void) start_first_scan(self, true);
}

static void
end_sort(PartitionReader *self)
{
	if (self->sort != NULL)
		tuplesort_end(self->sort);
	self->sort = NULL;
}

static void
begin_reading(PartitionReader *self, TupleTableSlot *row, ScanDirection direction)
{
	end_sort(self);
	slot_getallattrs(row);
	self->sought = row;
	self->direction = direction;
	self->level = -1;
	self->skipped_rows = -1;
	set_equal_keys(self, self->indexes.prefix);
}

/* The next row of the scan in progress that is of the sought partition. */
static bool
fetch_row(PartitionReader *self)
{
	const Ordering *ordering = self->ordering;
	TupleTableSlot *row = self->row;

	for (;;)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);
		bool found = index_getnext_slot(self->scan, self->direction, self->stored);

		MemoryContextSwitchTo(previous);
		CHECK_FOR_INTERRUPTS();
		budget_tick();
		if (!found)
			return false;
		row_store(row, self->stored, ordering->step->desc->natts);
		row->tts_values[ordering_extra(ordering, EXTRA_STORED_AT)] =
			Int64GetDatum(tid_to_int64(&self->stored->tts_tid));
		row->tts_values[ordering_extra(ordering, EXTRA_IS_NEW)] = BoolGetDatum(false);
		row->tts_values[ordering_extra(ordering, EXTRA_IS_ANCHOR)] = BoolGetDatum(false);
		if (!self->indexes.by_hash || ordering_same_partition(ordering, row, self->sought))
			return true;
	}
}

static void
start_overlong_scan(PartitionReader *self, TupleTableSlot *row)
{
	begin_reading(self, row, ForwardScanDirection);
	start_scan(self, &self->overlong_scan, self->indexes.overlong, self->indexes.prefix);
}

/* Are all rows of this row's partition in the ordered index?  If not, they have to be sorted. */
bool
partition_reader_can_seek(PartitionReader *self, TupleTableSlot *row)
{
	if (self->indexes.overlong == NULL)
		return true;
	start_overlong_scan(self, row);
	return !fetch_row(self);
}

/* Read this row's partition from its start. */
void
partition_reader_rewind(PartitionReader *self, TupleTableSlot *row)
{
	begin_reading(self, row, ForwardScanDirection);
	start_ordered_scan(self, self->indexes.prefix);
}

static void
sort_scanned_rows(PartitionReader *self, Tuplesortstate *sort)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(row_context);

	while (fetch_row(self))
	{
		tuplesort_puttupleslot(sort, self->row);
		MemoryContextReset(row_context);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(row_context);
}

/* As partition_reader_rewind(), for a partition in which it cannot seek. */
void
partition_reader_sort(PartitionReader *self, TupleTableSlot *row)
{
	MemoryContext previous = MemoryContextSwitchTo(self->context);
	Tuplesortstate *sort = ordering_sorter(self->ordering);

	MemoryContextSwitchTo(previous);
	start_overlong_scan(self, row);
	sort_scanned_rows(self, sort);
	partition_reader_rewind(self, row);
	sort_scanned_rows(self, sort);
	tuplesort_performsort(sort);
	self->sort = sort;
}

/* Read a partition from a row on, which need not be stored, and which comes first if it is. */
void
partition_reader_seek(PartitionReader *self, TupleTableSlot *row, ScanDirection direction)
{
	begin_reading(self, row, direction);
	self->skipped_rows = 0;
	seek_at_level(self, 0);
}

static bool
comes_too_early(const PartitionReader *self)
{
	int order = ordering_compare_rows(self->ordering, self->row, self->sought);

	return ScanDirectionIsForward(self->direction) ? order < 0 : order > 0;
}

/*
 * Return the next row, or NULL at the end of the partition, after which it must not be called
 * again.
 */
TupleTableSlot *
partition_reader_next(PartitionReader *self)
{
	if (self->sort != NULL)
	{
		if (!tuplesort_gettupleslot(self->sort, true, false, self->sorted, NULL))
			return NULL;
		row_store(self->row, self->sorted, self->ordering->desc->natts);
		return self->row;
	}
	for (;;)
	{
		if (!fetch_row(self))
		{
			if (!start_next_scan(self))
				return NULL;
		}
		else if (self->skipped_rows < 0 || !comes_too_early(self))
			break;
		else
		{
			/* The row comes too early.  After a few such, seek by all keys. */
			self->skipped_rows++;
			if (!choice(self->skipped_rows <= MAX_SKIPPED_ROWS))
				seek_at_level(self, list_length(self->ordering->window->order) + 1);
		}
	}
	self->skipped_rows = -1;
	return self->row;
}

void
partition_reader_close(PartitionReader *self)
{
	end_sort(self);
	ExecDropSingleTupleTableSlot(self->stored);
	for (size_t i = 0; i < lengthof(self->scans); i++)
	{
		if (self->scans[i] != NULL)
			index_endscan(self->scans[i]);
	}
	if (self->overlong_scan != NULL)
		index_endscan(self->overlong_scan);
	window_indexes_close(&self->indexes);
	UnregisterSnapshot(self->snapshot);
	table_close(self->table, NoLock);
}
