/*
 * Keeping a replayed message from bringing back a row that a later one has deleted.
 *
 * If a replica's sequence is a column of its rows, a delete has none of its own, and the ledger
 * cannot tell that a message from quarantine came before it.  So for as long as anything is in
 * quarantine, the position of each key's last delete is held.  The positions of the last truncate
 * and of the last delete of all are held under a key of nulls.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "catalog/event.h"
#include "cdc/deletions.h"
#include "cdc/held.h"
#include "cdc/predecessor.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/sorter.h"
#include "util/value.h"

struct Deletions
{
	const Layout *layout;
	int32 flow_id;
	Held *held;
	TupleTableSlot *no_key;
	int64 lost_versions;

	/* What was held when the batch began, or NO_POSITION. */
	int64 held_delete;
	int64 held_truncate;

	/* Those of the batch.  A row has the key and the inverted position, so that the last is first.
	 */
	int64 last_delete;
	int64 last_truncate;
	Tuplesortstate *sort;
	TupleTableSlot *row;
	TupleTableSlot *last_key; /* that has been held */
};

static int64
find_position(Deletions *self, TupleTableSlot *key, HeldKind kind)
{
	foreach_ptr(HeldItem, item, held_read(self->held, key))
	{
		if (item->kind == kind)
			return item->position;
	}
	return NO_POSITION;
}

/* The caller holds the dataset's lock. */
Deletions *
deletions_begin(const Dataset *dataset, int32 flow_id)
{
	Deletions *self = palloc(sizeof(Deletions));
	const Layout *layout = layout_create(dataset);
	TupleDesc desc = columns_extend(columns_first(layout->desc, layout->key_count), 1);

	TupleDescInitEntry(desc, (AttrNumber) desc->natts, NULL, INT8OID, -1, 0);
	*self = (Deletions){layout, flow_id, held_open(layout, flow_id),
						ExecStoreAllNullTuple(layout_slot(layout))};
	self->held_delete = find_position(self, self->no_key, HELD_DELETE);
	self->held_truncate = find_position(self, self->no_key, HELD_TRUNCATE);
	self->last_delete = self->last_truncate = NO_POSITION;
	self->sort = sorter_begin(desc, row_first_columns(desc->natts));
	self->row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->last_key = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	return self;
}

/* Throughout, a key is a row that starts with the target's key. */
void
deletions_add(Deletions *self, TupleTableSlot *key, int64 position)
{
	int count = self->layout->key_count;

	row_store(self->row, key, count);
	self->row->tts_values[count] = Int64GetDatum(~position);
	self->row->tts_isnull[count] = false;
	tuplesort_puttupleslot(self->sort, self->row);
	self->last_delete = Max(self->last_delete, position);
}

void
deletions_add_truncate(Deletions *self, int64 position)
{
	self->last_truncate = Max(self->last_truncate, position);
}

/* False if deletions_follow() is sure to be, for any key. */
bool
deletions_may_follow(const Deletions *self, int64 position)
{
	return position < self->held_delete || position < self->held_truncate;
}

/* Has the history a version at the event's sequence, and a later event to end what is spliced in?
 */
static bool
falls_in_version(const Deletions *self, TupleTableSlot *event)
{
	const Layout *layout = self->layout;
	StandingScan *scan;
	const Datum *last;
	bool is_present;

	if (event->tts_isnull[layout->width])
		return false;
	scan = standing_begin(layout, 0, true);
	last = standing_of_key(scan, event).sequence;
	is_present = last != NULL && layout_compare(layout, last, event_sequence(layout, event)) > 0 &&
				 standing_before(scan, event, *event_sequence(layout, event)).is_present;
	standing_end(scan);
	return is_present;
}

/*
 * Is the event to be left out, since an earlier batch has deleted its key after this position?
 * Call in a short-lived memory context.
 */
bool
deletions_follow(Deletions *self, TupleTableSlot *event, int64 position)
{
	if (position >= self->held_truncate && position >= find_position(self, event, HELD_DELETE))
		return false;
	if (!self->layout->dataset->has_history)
		return true;
	if (falls_in_version(self, event))
		return false;
	self->lost_versions += !event->tts_isnull[self->layout->width];
	return true;
}

/* For a delete from quarantine.  Nothing tells whether the key's row came before it or after. */
void
deletions_refuse_replay(const Deletions *self, TupleTableSlot *key)
{
	StandingScan *scan = standing_begin(self->layout, 0, false);
	bool is_present = standing_of_key(scan, key).is_present;

	standing_end(scan);
	if (is_present)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("it deletes the key %s, whose row in %s may be later by now; "
					   "call dlt.purge if it is not, and then dlt.discard",
					   row_describe(key, self->layout->key_count), self->layout->dataset->name));
}

static void
hold(Deletions *self, TupleTableSlot *key, HeldKind kind, int64 position)
{
	List *items = NIL;

	if (position == NO_POSITION)
		return;
	foreach_ptr(HeldItem, item, held_read(self->held, key))
	{
		if (item->kind != kind)
			continue;
		if (item->position >= position)
			return;
		item->is_released = true;
		items = lappend(items, item);
	}
	held_write(self->held, key, lappend(items, &(HeldItem){kind, position}));
}

static void
hold_sorted(TupleTableSlot *row, void *arg)
{
	Deletions *self = arg;
	int count = self->layout->key_count;

	slot_getallattrs(row);
	if (!TTS_EMPTY(self->last_key) && layout_same_key(self->layout, self->last_key, row))
		return;
	row_store(self->last_key, row, count + 1);
	ExecMaterializeSlot(self->last_key);
	hold(self, row, HELD_DELETE, ~DatumGetInt64(row->tts_values[count]));
}

/* Unless a message that has been read may yet be replayed, all that is held is let go. */
void
deletions_end(Deletions *self, bool may_be_replayed)
{
	if (may_be_replayed)
	{
		sorter_finish(self->sort, self->row->tts_tupleDescriptor, (RowSink){hold_sorted, self});
		hold(self, self->no_key, HELD_DELETE, self->last_delete);
		hold(self, self->no_key, HELD_TRUNCATE, self->last_truncate);
	}
	else
	{
		tuplesort_end(self->sort);
		if (self->held_delete != NO_POSITION || self->held_truncate != NO_POSITION)
			held_forget_deletions(self->held);
	}
	held_close(self->held);
	if (self->lost_versions > 0)
		event_warn(
			NULL, self->layout->dataset, "replayed",
			psprintf("replayed messages that add no version: " INT64_FORMAT, self->lost_versions),
			"Later messages have deleted their keys, and sequence_by does not tell where.",
			"A full refresh reads the messages in their order.");
}
