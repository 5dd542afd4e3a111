/*
 * Netting rows with signed weights.
 *
 * To "net" rows is to add up the weights of equal ones, and drop those that come to zero.
 *
 * Rows are the same if their bytes are, so this works for types without equality, and 1.0 is not
 * 1.00.  Sorting by hash brings the same rows together within work_mem; each run of one hash is
 * then told apart by comparing rows.  Rows with the same key come out next to each other.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "util/budget.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/sorter.h"
#include "write/net.h"

/* A sorted row has these columns before its own. */
enum
{
	KEY_HASH,
	ROW_HASH,
	STORED_AT, /* 0 for a row that is not stored, so those come first */
	WEIGHT,
	HEADER_COLUMNS
};

typedef struct RunEntry
{
	TupleTableSlot *row;
	int64 weight;
} RunEntry;

struct Netter
{
	MemoryContext context;
	MemoryContext row_context;
	TupleDesc desc;
	TupleDesc sorted_desc;
	const RowKey *key; /* or NULL */
	RowKey *whole;
	RowKey *sorted_whole;
	Tuplesortstate *sort;
	TupleTableSlot *input;
	TupleTableSlot *output;
	uint64 arrivals; /* if above 0, a counter that replaces the row hash */

	List *entries; /* a RunEntry for each distinct row of the run; reused by later runs */
	int run_length;
	NetCallback callback;
	void *arg;
};

/* A weighted row has one more column at the end. */
TupleDesc
weighted_desc(TupleDesc desc)
{
	TupleDesc weighted = columns_extend(desc, 1);

	TupleDescInitEntry(weighted, desc->natts + 1, "w", INT8OID, -1, 0);
	return weighted;
}

int64
row_weight(TupleTableSlot *row)
{
	bool is_null;

	return DatumGetInt64(slot_getattr(row, row->tts_tupleDescriptor->natts, &is_null));
}

/* Begin netting.  The key may be NULL.  Rows may have more columns than desc; those are ignored. */
Netter *
net_begin(TupleDesc desc, const RowKey *key)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt netting", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Netter *netter = palloc0(sizeof(Netter));
	List *sorted_columns = NIL;

	netter->context = context;
	netter->row_context = AllocSetContextCreate(context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	netter->desc = desc;
	netter->key = key;
	netter->sorted_desc = CreateTemplateTupleDesc(HEADER_COLUMNS + desc->natts);
	for (int i = 0; i < HEADER_COLUMNS; i++)
		TupleDescInitEntry(netter->sorted_desc, i + 1, NULL, INT8OID, -1, 0);
	for (int i = 0; i < desc->natts; i++)
	{
		TupleDescCopyEntry(netter->sorted_desc, HEADER_COLUMNS + i + 1, desc, i + 1);
		sorted_columns = lappend_int(sorted_columns, HEADER_COLUMNS + i);
	}
	netter->whole = row_key_create(desc, row_first_columns(desc->natts), MATCH_IMAGE);
	netter->sorted_whole = row_key_create(netter->sorted_desc, sorted_columns, MATCH_IMAGE);
	netter->sort = sorter_begin(netter->sorted_desc, row_first_columns(WEIGHT));
	netter->input = MakeSingleTupleTableSlot(netter->sorted_desc, &TTSOpsVirtual);
	netter->output = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	MemoryContextSwitchTo(previous);
	return netter;
}

/* For rows that cannot cancel: only bring each key's rows together, in the order they came. */
void
net_keep_order(Netter *netter)
{
	netter->arrivals = 1;
}

static void
put(Netter *netter, TupleTableSlot *row, int64 weight, int64 stored_at)
{
	TupleTableSlot *input = netter->input;
	const RowKey *key = netter->key;
	int count = netter->desc->natts;
	uint64 row_hash;

	slot_getsomeattrs(row, count);
	row_hash = netter->arrivals > 0 ? netter->arrivals++ :
									  row_key_hash(netter->whole, row->tts_values, row->tts_isnull);
	ExecClearTuple(input);
	input->tts_values[KEY_HASH] =
		UInt64GetDatum(key ? row_key_hash(key, row->tts_values, row->tts_isnull) : row_hash);
	input->tts_values[ROW_HASH] = UInt64GetDatum(row_hash);
	input->tts_values[STORED_AT] = Int64GetDatum(stored_at);
	input->tts_values[WEIGHT] = Int64GetDatum(weight);
	memset(input->tts_isnull, false, sizeof(bool) * HEADER_COLUMNS);
	memcpy(input->tts_values + HEADER_COLUMNS, row->tts_values, sizeof(Datum) * count);
	memcpy(input->tts_isnull + HEADER_COLUMNS, row->tts_isnull, sizeof(bool) * count);
	tuplesort_puttupleslot(netter->sort, ExecStoreVirtualTuple(input));
}

/* Add a row with a weight.  Call this and the next in a short-lived memory context. */
void
net_put(Netter *netter, TupleTableSlot *row, int64 weight)
{
	put(netter, row, weight, 0);
}

/* Add a row that a table has at tid.  It comes out with weight -1 unless another row matches it. */
void
net_put_stored(Netter *netter, TupleTableSlot *row, ItemPointer tid)
{
	put(netter, row, -1, tid_to_int64(tid));
}

static void
put_plain(TupleTableSlot *row, void *netter)
{
	put(netter, row, 1, 0);
}

static void
put_weighted(TupleTableSlot *row, void *netter)
{
	put(netter, row, row_weight(row), 0);
}

RowSink
net_sink(Netter *netter)
{
	return (RowSink){put_plain, netter, true};
}

RowSink
net_weighted_sink(Netter *netter)
{
	return (RowSink){put_weighted, netter, true};
}

static void
emit(Netter *netter, TupleTableSlot *sorted, int64 weight)
{
	TupleTableSlot *output = netter->output;
	int count = netter->desc->natts;
	NetRow net = {output, weight};
	int64 stored_at;
	ItemPointerData tid;

	slot_getallattrs(sorted);
	ExecClearTuple(output);
	memcpy(output->tts_values, sorted->tts_values + HEADER_COLUMNS, sizeof(Datum) * count);
	memcpy(output->tts_isnull, sorted->tts_isnull + HEADER_COLUMNS, sizeof(bool) * count);
	ExecStoreVirtualTuple(output);
	net.key_hash = DatumGetUInt64(sorted->tts_values[KEY_HASH]);
	stored_at = DatumGetInt64(sorted->tts_values[STORED_AT]);
	if (stored_at != 0)
	{
		tid = tid_from_int64(stored_at);
		net.stored_at = &tid;
	}
	netter->callback(&net, netter->arg);
}

static void
end_run(Netter *netter)
{
	for (int i = 0; i < netter->run_length; i++)
	{
		RunEntry *entry = list_nth(netter->entries, i);

		if (entry->weight != 0)
			emit(netter, entry->row, entry->weight);
	}
	netter->run_length = 0;
}

static RunEntry *
add_entry(Netter *netter, TupleTableSlot *sorted)
{
	RunEntry *entry;

	if (netter->run_length == list_length(netter->entries))
	{
		MemoryContext previous = MemoryContextSwitchTo(netter->context);

		entry = palloc(sizeof(RunEntry));
		entry->row = MakeSingleTupleTableSlot(netter->sorted_desc, &TTSOpsMinimalTuple);
		netter->entries = lappend(netter->entries, entry);
		MemoryContextSwitchTo(previous);
	}
	entry = list_nth(netter->entries, netter->run_length++);
	ExecCopySlot(entry->row, sorted);
	entry->weight = 0;
	return entry;
}

/*
 * Net a row into the run, which is the rows that share both hashes.  Stored rows sort last in a
 * run, so each either cancels one of the others or is emitted at once with its tid.
 */
static void
add_to_run(Netter *netter, TupleTableSlot *sorted)
{
	RunEntry *match = NULL;

	for (int i = 0; match == NULL && i < netter->run_length; i++)
	{
		RunEntry *entry = list_nth(netter->entries, i);

		if (row_key_equal(netter->sorted_whole, entry->row, sorted))
			match = entry;
	}
	if (DatumGetInt64(sorted->tts_values[STORED_AT]) == 0)
	{
		match = match ? match : add_entry(netter, sorted);
		match->weight += DatumGetInt64(sorted->tts_values[WEIGHT]);
	}
	else if (match != NULL && match->weight > 0)
		match->weight--;
	else
		emit(netter, sorted, -1);
}

static void
emit_all(Netter *netter)
{
	MemoryContext previous = MemoryContextSwitchTo(netter->context);
	TupleTableSlot *sorted = MakeSingleTupleTableSlot(netter->sorted_desc, &TTSOpsMinimalTuple);
	Datum hashes[2] = {0};

	tuplesort_performsort(netter->sort);
	MemoryContextSwitchTo(netter->row_context);
	while (tuplesort_gettupleslot(netter->sort, true, false, sorted, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		budget_tick();
		slot_getsomeattrs(sorted, HEADER_COLUMNS);
		if (memcmp(hashes, sorted->tts_values, sizeof(hashes)) != 0)
			end_run(netter);
		memcpy(hashes, sorted->tts_values, sizeof(hashes));
		add_to_run(netter, sorted);
		MemoryContextReset(netter->row_context);
	}
	end_run(netter);
	MemoryContextSwitchTo(previous);
}

/* Pass on each row whose weights do not cancel, and free the netter.  The callback may be NULL. */
void
net_finish(Netter *netter, NetCallback callback, void *arg)
{
	netter->callback = callback;
	netter->arg = arg;
	if (callback != NULL)
		emit_all(netter);
	tuplesort_end(netter->sort);
	MemoryContextDelete(netter->context);
}
