/*
 * Refusing a sequence of _offset where it would drop a newer message.
 *
 * Offsets order a key's messages only while those are in one partition of one topic.  For that long
 * _seq equals _offset, and nothing is checked.  Once it does not, no event may be late, and within
 * a batch the two must put each key's messages in the same order.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/tuplestore.h"

#include "cdc/offset_check.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/row.h"
#include "util/sorter.h"
#include "util/value.h"

/* The columns of a collected row, after those of the key. */
enum
{
	COL_SEQ,
	COL_OFFSET,
	COL_COUNT
};

struct OffsetCheck
{
	const Dataset *dataset;
	List *key_columns;
	int key_count;
	int offset_column;
	bool has_seq;
	bool has_shift; /* a message's _seq has differed from its _offset */
	Tuplestorestate *rows;
	TupleTableSlot *row;

	/* While the rows are compared. */
	RowKey *key;
	TupleTableSlot *last;
	int64 highest; /* the highest offset that last's key has had */
};

/* Begin a batch.  If the messages have no _seq, any late event may really be a newer one. */
OffsetCheck *
offset_check_begin(const Dataset *dataset, TupleDesc source, int offset_column, bool has_seq)
{
	OffsetCheck *self = palloc0(sizeof(OffsetCheck));
	int key_count = list_length(dataset->keys);
	TupleDesc desc = CreateTemplateTupleDesc(key_count + COL_COUNT);

	foreach_ptr(char, name, dataset->keys)
	{
		self->key_columns = lappend_int(self->key_columns, column_index(source, name));
		column_copy(desc, foreach_current_index(name), name,
					TupleDescAttr(source, llast_int(self->key_columns)));
	}
	for (int i = key_count; i < desc->natts; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), NULL, INT8OID, -1, 0);
	self->dataset = dataset;
	self->key_count = key_count;
	self->offset_column = offset_column;
	self->has_seq = has_seq;
	self->rows = tuplestore_begin_heap(false, false, work_mem);
	self->row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	return self;
}

/* Collect the key, _seq and _offset of a row, all of whose columns have been fetched. */
void
offset_check_put(OffsetCheck *self, TupleTableSlot *row, int64 seq)
{
	Datum *values = self->row->tts_values;
	bool *nulls = self->row->tts_isnull;

	if (row->tts_isnull[self->offset_column])
		return;
	foreach_int(column, self->key_columns)
	{
		values[foreach_current_index(column)] = row->tts_values[column];
		nulls[foreach_current_index(column)] = row->tts_isnull[column];
	}
	values[self->key_count + COL_SEQ] = Int64GetDatum(seq);
	values[self->key_count + COL_OFFSET] = row->tts_values[self->offset_column];
	nulls[self->key_count + COL_SEQ] = nulls[self->key_count + COL_OFFSET] = false;
	self->has_shift |= seq != DatumGetInt64(row->tts_values[self->offset_column]);
	tuplestore_putvalues(self->rows, self->row->tts_tupleDescriptor, values, nulls);
}

/* Raise the error.  The key is NULL if it is not known. */
static void
refuse(const OffsetCheck *self, TupleTableSlot *key)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("ordering %s by _offset would drop a newer message", self->dataset->name),
			key ? errdetail("The key %s has a lower offset than it had before, as after a topic "
							"gains partitions or is made anew.",
							row_describe(key, self->key_count)) :
				  errdetail("A key has a lower offset than it had before, as after a topic gains "
							"partitions or is made anew."),
			self->has_seq ?
				errhint("Define it again without sequence_by. That needs no reset.") :
				errhint("Keep _seq in the table that it reads, and define it again without "
						"sequence_by."));
}

static int64
offset_of(const OffsetCheck *self, const TupleTableSlot *row)
{
	return DatumGetInt64(row->tts_values[self->key_count + COL_OFFSET]);
}

/* Refuse if the last row compared would lose to an earlier message of its key. */
static void
check_last(const OffsetCheck *self)
{
	if (!TTS_EMPTY(self->last) && offset_of(self, self->last) < self->highest)
		refuse(self, self->last);
}

static void
compare_sorted(TupleTableSlot *row, void *arg)
{
	OffsetCheck *self = arg;
	bool is_new_key;

	slot_getallattrs(row);
	is_new_key = TTS_EMPTY(self->last) || !row_key_equal(self->key, self->last, row);

	/* Without history, only a key's last message has to win. */
	if (is_new_key || self->dataset->has_history)
		check_last(self);
	self->highest = is_new_key ? offset_of(self, row) : Max(self->highest, offset_of(self, row));
	row_store(self->last, row, self->key_count + COL_COUNT);
	ExecMaterializeSlot(self->last);
}

static void
put_in_sorter(TupleTableSlot *row, void *sort)
{
	tuplesort_puttupleslot(sort, row);
}

/* Sort the batch by key and _seq, and check that _offset agrees with that order. */
static void
compare_orders(OffsetCheck *self)
{
	TupleDesc desc = self->row->tts_tupleDescriptor;
	Tuplesortstate *sort = sorter_begin(desc, row_first_columns(desc->natts));

	self->key = row_key_create(desc, row_first_columns(self->key_count), MATCH_VALUE);
	self->last = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	(void) sink_drain(self->rows, desc, (RowSink){put_in_sorter, sort});
	sorter_finish(sort, desc, (RowSink){compare_sorted, self});
	check_last(self);
}

/* Call once the batch has been applied.  A late event was older than what its key had before. */
void
offset_check_end(OffsetCheck *self, bool has_late_events)
{
	if (self->has_shift)
		compare_orders(self);
	if (has_late_events && (self->has_shift || !self->has_seq))
		refuse(self, NULL);
	tuplestore_end(self->rows);
}
