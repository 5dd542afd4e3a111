/*
 * Turning rows that came and went into changes of entries.
 *
 * The rows are sorted by partition and key, and netted, so their order does not matter.  A key that
 * ends with another value than its entry has gets a new seq.  Deletes get theirs before any upsert
 * does, since one key may leave a store and come back to it as a shared one.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "demux/feed_writer.h"
#include "demux/numbering.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/sorter.h"
#include "util/value.h"
#include "write/finder.h"

/* A sorted row has the weight where an entry has its seq, and then these. */
enum
{
	SORT_WEIGHT = ENTRY_SEQ,
	SORT_BUCKET, /* the partition in its high bits, and then the key's hash */
	SORT_VALUE_HASH,
	SORT_COLUMNS
};

#define PARTITION_SHIFT 55

/* Equal values are next to each other, so a unique key has hardly more than two left at a time. */
#define MAX_UNMATCHED 8

/* The rows of one key that have not cancelled out. */
typedef struct Pending
{
	TupleTableSlot *key;
	List *rows;
	bool is_restated;
} Pending;

struct FeedWriter
{
	const Dataset *dataset;
	Tally *tally;
	Relation table;
	List *leaves;

	Tuplesortstate *sort;
	TupleTableSlot *input;
	RowKey *key;
	RowKey *value;
	int64 arrivals;
	int64 departures;

	/* While the sorted rows are read. */
	int64 next_delete;
	int64 next_upsert;
	MemoryContext bucket_context;
	int64 bucket;
	List *pending;
	MemoryContext leaf_context;
	Writer *writer; /* NULL until a leaf is open */
	Finder *finder; /* NULL if that is empty */
	TupleTableSlot *output;
};

/* The caller holds the dataset's lock and acts as its owner. */
FeedWriter *
feed_writer_begin(const Dataset *dataset, Tally *tally)
{
	FeedWriter *self = palloc0(sizeof(FeedWriter));
	TupleDesc desc =
		columns_extend(feed_table_target(dataset->relid)->desc, SORT_COLUMNS - ENTRY_COLUMNS);

	TupleDescInitEntry(desc, SORT_BUCKET + 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, SORT_VALUE_HASH + 1, NULL, INT8OID, -1, 0);
	*self = (FeedWriter){dataset, tally, table_open(dataset->relid, RowExclusiveLock)};
	self->leaves = list_make1_oid(dataset->relid);
	if (dataset->kind == DATASET_FEED)
	{
		PartitionDesc partitions = RelationGetPartitionDesc(self->table, true);
		int count = partitions->nparts > 0 ? partitions->boundinfo->nindexes : 0;

		self->leaves = NIL;
		for (int i = 0; i < count && partitions->boundinfo->indexes[i] >= 0; i++)
			self->leaves =
				lappend_oid(self->leaves, partitions->oids[partitions->boundinfo->indexes[i]]);
		if (count == 0 || list_length(self->leaves) < count)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("feed %s has lost a partition", dataset->name),
					errhint("Drop the feed and define it again."));
	}
	self->sort = sorter_begin(desc, list_make2_int(SORT_BUCKET, SORT_VALUE_HASH));
	self->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->output = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->key = row_key_create(desc, row_first_columns(ENTRY_VALUE), MATCH_IMAGE);
	self->value = row_key_create(desc, list_make1_int(ENTRY_VALUE), MATCH_IMAGE);
	return self;
}

static uint64
leaf_number(const FeedWriter *self, TupleTableSlot *row)
{
	PartitionKey key = RelationGetPartitionKey(self->table);
	uint64 count = list_length(self->leaves);

	if (count <= 1)
		return 0;
	return compute_partition_hash_value(1, key->partsupfunc, key->partcollation,
										&row->tts_values[ENTRY_STORE],
										&row->tts_isnull[ENTRY_STORE]) %
		   count;
}

/*
 * The row starts with the store, record, key and value.  Its weight is 1 if it comes and -1 if it
 * goes; 0 gives its key a new seq, even if that ends as it began.  Call in a short-lived memory
 * context.
 */
void
feed_writer_put(FeedWriter *self, TupleTableSlot *row, int weight)
{
	TupleTableSlot *input = self->input;
	Datum *values = input->tts_values;

	row_store(input, row, ENTRY_SEQ);
	memset(input->tts_isnull + SORT_WEIGHT, false, sizeof(bool) * (SORT_COLUMNS - SORT_WEIGHT));
	values[SORT_WEIGHT] = Int64GetDatum(weight);
	values[SORT_BUCKET] = UInt64GetDatum(
		(leaf_number(self, input) << PARTITION_SHIFT) |
		(row_key_hash(self->key, values, input->tts_isnull) >> (64 - PARTITION_SHIFT)));
	values[SORT_VALUE_HASH] = UInt64GetDatum(row_key_hash(self->value, values, input->tts_isnull));
	tuplesort_puttupleslot(self->sort, input);
	self->arrivals += weight >= 0;
	self->departures += weight <= 0;
}

static int64
weight_of(const TupleTableSlot *row)
{
	return DatumGetInt64(row->tts_values[SORT_WEIGHT]);
}

static void
refuse_duplicate(const FeedWriter *self, const TupleTableSlot *row)
{
	const Datum *values = row->tts_values;

	ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
			errmsg("record %s of %s has a key twice", TextDatumGetCString(values[ENTRY_RECORD]),
				   self->dataset->name),
			errdetail("The key is %s%s%s.", value_to_text(values[ENTRY_KEY], JSONBOID),
					  row->tts_isnull[ENTRY_STORE] ? "" : ", in store ",
					  row->tts_isnull[ENTRY_STORE] ? "" : TextDatumGetCString(values[ENTRY_STORE])),
			errhint("Give keys that tell its rows apart."));
}

/* Insert or update a key's entry, under a new seq.  Without a row, the entry is a delete. */
static void
write_entry(FeedWriter *self, TupleTableSlot *key, TupleTableSlot *row, bool is_stored)
{
	TupleTableSlot *output = self->output;

	row_store(output, row ? row : key, ENTRY_COLUMNS);
	output->tts_isnull[ENTRY_VALUE] = row == NULL;
	output->tts_values[ENTRY_SEQ] = Int64GetDatum(row ? self->next_upsert++ : self->next_delete++);
	if (is_stored)
		writer_update(self->writer, &self->finder->stored->tts_tid, output);
	else
		writer_insert(self->writer, output);
}

/* Apply a key's netted rows to its stored entry.  At most one row may be left. */
static void
write_key(FeedWriter *self, const Pending *pending)
{
	TupleTableSlot *row = NULL;
	bool is_stored;
	bool was_live;
	int64 count;

	if (pending->rows == NIL && !pending->is_restated)
		return;
	is_stored = self->finder != NULL && finder_find_key(self->finder, pending->key);
	was_live = is_stored && !self->finder->row->tts_isnull[ENTRY_VALUE];
	count = was_live ? 1 : 0;
	foreach_ptr(TupleTableSlot, unmatched, pending->rows)
	{
		count += weight_of(unmatched);
		if (weight_of(unmatched) > 0)
			row = unmatched;
	}
	if (count > 1)
		refuse_duplicate(self, pending->key);

	/* A key that is only restated keeps its stored value. */
	if (count == 1 && row == NULL)
		row = self->finder->row;
	if (count == 1 || was_live || pending->is_restated)
		write_entry(self, pending->key, count == 1 ? row : NULL, is_stored);
	self->tally->inserted += count == 1 && !was_live;
	self->tally->updated += count == 1 && was_live;
	self->tally->deleted += count < 1 && was_live;
}

static void
end_bucket(FeedWriter *self)
{
	MemoryContext previous = MemoryContextSwitchTo(self->bucket_context);

	foreach_ptr(Pending, pending, self->pending)
		write_key(self, pending);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(self->bucket_context);
	self->pending = NIL;
}

static void
close_leaf(FeedWriter *self)
{
	if (self->writer != NULL)
		writer_close(self->writer);
	if (self->finder != NULL)
		finder_close(self->finder);
	MemoryContextReset(self->leaf_context);
}

static void
open_leaf(FeedWriter *self, int number)
{
	MemoryContext previous = MemoryContextSwitchTo(self->leaf_context);
	Target *target = feed_table_target(list_nth_oid(self->leaves, number));

	self->finder = finder_open_for_keys(target, 0);
	self->writer = writer_open_target(target, NULL);
	MemoryContextSwitchTo(previous);
}

static TupleTableSlot *
copy_row(TupleTableSlot *row)
{
	return ExecCopySlot(MakeSingleTupleTableSlot(row->tts_tupleDescriptor, &TTSOpsVirtual), row);
}

/*
 * Add a row's weight to the equal row of its key, and drop both if they cancel.  Several keys may
 * share a bucket.
 */
static void
net_row(FeedWriter *self, TupleTableSlot *row)
{
	Pending *found = NULL;
	bool is_first;

	foreach_ptr(Pending, pending, self->pending)
	{
		if (row_key_equal(self->key, pending->key, row))
			found = pending;
	}
	is_first = found == NULL;
	if (is_first)
	{
		found = palloc0(sizeof(Pending));
		found->key = copy_row(row);
		self->pending = lappend(self->pending, found);
	}
	if (weight_of(row) == 0)
	{
		found->is_restated = true;
		return;
	}
	if (is_first)
	{
		found->rows = list_make1(found->key);
		return;
	}
	foreach_ptr(TupleTableSlot, other, found->rows)
	{
		if (!row_key_equal(self->value, other, row))
			continue;
		other->tts_values[SORT_WEIGHT] = Int64GetDatum(weight_of(other) + weight_of(row));
		if (weight_of(other) != 0)
			return;
		found->rows = list_delete_ptr(found->rows, other);
		if (other != found->key)
			ExecDropSingleTupleTableSlot(other);
		return;
	}
	if (list_length(found->rows) == MAX_UNMATCHED)
		refuse_duplicate(self, row);
	found->rows = lappend(found->rows, copy_row(row));
}

static void
take_sorted(TupleTableSlot *row, void *arg)
{
	FeedWriter *self = arg;
	MemoryContext previous;
	int64 bucket;

	slot_getallattrs(row);
	bucket = DatumGetInt64(row->tts_values[SORT_BUCKET]);
	if (bucket != self->bucket)
		end_bucket(self);
	if (self->writer == NULL || bucket >> PARTITION_SHIFT != self->bucket >> PARTITION_SHIFT)
	{
		close_leaf(self);
		open_leaf(self, (int) (bucket >> PARTITION_SHIFT));
	}
	self->bucket = bucket;
	previous = MemoryContextSwitchTo(self->bucket_context);
	net_row(self, row);
	MemoryContextSwitchTo(previous);
}

/* Sort and net the rows, and write the entries a partition at a time. */
void
feed_writer_end(FeedWriter *self)
{
	self->next_delete = numbering_take(self->dataset, self->departures + self->arrivals);
	self->next_upsert = self->next_delete + self->departures;
	self->bucket_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt key", ALLOCSET_DEFAULT_SIZES);
	self->leaf_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt leaf", ALLOCSET_DEFAULT_SIZES);
	sorter_finish(self->sort, self->input->tts_tupleDescriptor, (RowSink){take_sorted, self});
	end_bucket(self);
	close_leaf(self);
	table_close(self->table, NoLock);
}
