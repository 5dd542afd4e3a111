/*
 * Weighted rows in memory.
 *
 * A set takes what the server allows a hash table.  Past that it is full and of no use, and its
 * maker turns to a way that can spill to disk.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "ivm/delta/rowset.h"
#include "ivm/step/choice.h"
#include "write/net.h"

#define FIRST_CAPACITY 64

/* The arrays of rows and buckets must stay within the server's limit on one allocation. */
#define MAX_ROWS (1 << 26)

/* What a row costs besides its values: its places in those arrays, and in a hash on a key. */
#define ROW_OVERHEAD 64

/* Make an empty set, in a memory context of its own.  match says which rows are the same. */
RowSet *
row_set_create(TupleDesc desc, RowMatch match)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row set", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	RowSet *set = palloc0(sizeof(RowSet));

	set->context = context;
	set->row_context = GenerationContextCreate(context, "dlt set rows", ALLOCSET_DEFAULT_SIZES);
	set->desc = desc;
	set->identity = row_key_create(desc, row_first_columns(desc->natts), match);
	set->is_full = choice(false);
	set->max_bytes = get_hash_memory_limit();
	set->capacity = FIRST_CAPACITY;
	set->rows = palloc(sizeof(SetRow *) * set->capacity);
	set->buckets = palloc0(sizeof(SetRow *) * set->capacity);
	MemoryContextSwitchTo(previous);
	return set;
}

static void
link_row(RowSet *set, SetRow *row)
{
	SetRow **bucket = &set->buckets[row->hash & (set->capacity - 1)];

	row->next = *bucket;
	*bucket = row;
}

static void
grow(RowSet *set)
{
	set->capacity *= 2;
	set->rows = repalloc(set->rows, sizeof(SetRow *) * set->capacity);
	pfree(set->buckets);
	set->buckets = MemoryContextAllocZero(set->context, sizeof(SetRow *) * set->capacity);
	for (int i = 0; i < set->count; i++)
		link_row(set, set->rows[i]);
}

/* Copy a row, whose columns have been extracted, into the set. */
static void
add_row(RowSet *set, TupleTableSlot *slot, uint32 hash, int64 weight)
{
	int width = set->desc->natts;
	Size size = offsetof(SetRow, values) + width * (sizeof(Datum) + sizeof(bool));
	MemoryContext previous = MemoryContextSwitchTo(set->row_context);
	SetRow *row = palloc(size);

	*row = (SetRow){weight, set->count, hash, .nulls = (bool *) (row->values + width)};
	for (int i = 0; i < width; i++)
	{
		Form_pg_attribute column = TupleDescAttr(set->desc, i);

		row->nulls[i] = slot->tts_isnull[i];
		if (row->nulls[i] || column->attbyval)
			row->values[i] = slot->tts_values[i];
		else
			row->values[i] = datumCopy(slot->tts_values[i], false, column->attlen);
	}
	MemoryContextSwitchTo(previous);

	if (set->count == set->capacity)
		grow(set);
	set->rows[set->count++] = row;
	link_row(set, row);

	if (set->count == MAX_ROWS ||
		set->row_context->mem_allocated + (Size) set->count * ROW_OVERHEAD > set->max_bytes)
	{
		MemoryContextReset(set->row_context);
		set->count = 0;
		set->is_full = true;
	}
}

static uint32
hash_row(const RowSet *set, const Datum *values, const bool *nulls)
{
	return mix_row_hash(row_key_hash(set->identity, values, nulls));
}

static SetRow *
find_row(const RowSet *set, uint32 hash, const Datum *values, const bool *nulls)
{
	for (SetRow *row = set->buckets[hash & (set->capacity - 1)]; row != NULL; row = row->next)
	{
		if (row->hash == hash &&
			row_key_equal_values(set->identity, row->values, row->nulls, values, nulls))
			return row;
	}
	return NULL;
}

/* The row of a netted set that is the same as this one, or NULL.  It may detoast values. */
SetRow *
row_set_find(const RowSet *set, const Datum *values, const bool *nulls)
{
	Assert(!set->is_full);
	return find_row(set, hash_row(set, values, nulls), values, nulls);
}

static void
net_row(TupleTableSlot *slot, void *arg)
{
	RowSet *set = arg;
	int64 weight;
	uint32 hash;
	SetRow *row;

	if (set->is_full)
		return;
	weight = row_weight(slot);
	hash = hash_row(set, slot->tts_values, slot->tts_isnull);
	row = find_row(set, hash, slot->tts_values, slot->tts_isnull);
	if (row != NULL)
		row->weight += weight;
	else
		add_row(set, slot, hash, weight);
}

/* Return a sink for weighted rows, which adds up the weights of those that are the same. */
RowSink
row_set_netting_sink(RowSet *set)
{
	return (RowSink){net_row, set};
}

static void
list_row(TupleTableSlot *slot, void *arg)
{
	RowSet *set = arg;

	if (set->is_full)
		return;
	slot_getsomeattrs(slot, set->desc->natts);
	add_row(set, slot, set->count, 1);
}

/*
 * Return a sink for plain rows, which keeps each apart with a weight of 1.  row_set_find() cannot
 * find them.
 */
RowSink
row_set_listing_sink(RowSet *set)
{
	return (RowSink){list_row, set};
}

/* Pass each row that has not cancelled to the sink, with its weight as a last column. */
void
row_set_read(const RowSet *set, RowSink sink)
{
	int width = set->desc->natts;
	TupleTableSlot *slot = MakeSingleTupleTableSlot(weighted_desc(set->desc), &TTSOpsVirtual);
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);

	Assert(!set->is_full);
	for (int i = 0; i < set->count; i++)
	{
		const SetRow *row = set->rows[i];

		CHECK_FOR_INTERRUPTS();
		if (row->weight == 0)
			continue;
		ExecClearTuple(slot);
		memcpy(slot->tts_values, row->values, sizeof(Datum) * width);
		memcpy(slot->tts_isnull, row->nulls, sizeof(bool) * width);
		slot->tts_values[width] = Int64GetDatum(row->weight);
		slot->tts_isnull[width] = false;
		sink_put(sink, row_context, ExecStoreVirtualTuple(slot));
	}
	ExecDropSingleTupleTableSlot(slot);
	MemoryContextDelete(row_context);
}

void
row_set_free(RowSet *set)
{
	MemoryContextDelete(set->context);
}
