/*
 * Giving a replayed message its place among the deletes that have been applied since.
 *
 * If a replica's sequence is a column of its rows, a delete has none of its own, and the ledger
 * cannot tell that a message from quarantine came before it.  So for as long as anything is in
 * quarantine, the position of each key's last delete is held.  A row that leaves the filter counts
 * as deleted.  A history also holds some earlier deletes, and the sequence that each one took.
 *
 * If the messages come through a streaming table, a delete that is replayed there looks like a new
 * one.  To recognize that, the position of each key's last row is held too.
 *
 * The positions of the last truncate and of the last delete of all are held under a key of nulls.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "cdc/deletions.h"
#include "cdc/held.h"
#include "cdc/predecessor.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/role.h"
#include "util/sorter.h"
#include "util/value.h"

/* A history holds this many of one key's deletes. */
#define MAX_HELD_DELETES 64

struct Deletions
{
	const Layout *layout;
	Held *held;
	TupleTableSlot *no_key;

	/* What was held when the batch began, or NO_POSITION. */
	int64 held_delete;
	int64 held_truncate;
	int64 held_row;

	/* The batch's highest positions, and a sort of its deletes and rows as bare events. */
	int64 last_delete;
	int64 last_truncate;
	int64 last_row;
	Tuplesortstate *sort;
	TupleTableSlot *row;

	/* The key whose items are being brought up to date. */
	TupleTableSlot *key;
	List *items;
	MemoryContext key_context;
};

/* Return the unreleased item of this kind that has the highest position, or NULL. */
static HeldItem *
find_last(List *items, HeldKind kind)
{
	HeldItem *last = NULL;

	foreach_ptr(HeldItem, item, items)
	{
		if (item->kind == kind && !item->is_released &&
			(last == NULL || item->position > last->position))
			last = item;
	}
	return last;
}

static int64
find_position(Deletions *self, TupleTableSlot *key, HeldKind kind)
{
	const HeldItem *last = find_last(held_read(self->held, key), kind);

	return last != NULL ? last->position : NO_POSITION;
}

/* The caller holds the dataset's lock. */
Deletions *
deletions_begin(const Dataset *dataset, int32 flow_id)
{
	Deletions *self = palloc(sizeof(Deletions));
	const Layout *layout = layout_create(dataset);
	TupleDesc desc = columns_add_int64(layout->desc, 1);

	*self =
		(Deletions){layout, held_open(layout, flow_id), ExecStoreAllNullTuple(layout_slot(layout))};
	self->held_delete = find_position(self, self->no_key, HELD_DELETE);
	self->held_truncate = find_position(self, self->no_key, HELD_TRUNCATE);
	self->held_row = find_position(self, self->no_key, HELD_ROW);
	self->last_delete = self->last_truncate = self->last_row = NO_POSITION;
	self->sort =
		sorter_begin(desc, lappend_int(row_first_columns(layout->key_count), desc->natts - 1));
	self->row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->key = layout_slot(layout);
	return self;
}

static void
add_sorted(Deletions *self, TupleTableSlot *key, int64 position, const Datum *sequence,
		   EventKind kind)
{
	const Layout *layout = self->layout;
	TupleTableSlot *row = self->row;

	row_store(row, key, layout->key_count);
	memset(row->tts_isnull + layout->key_count, true,
		   sizeof(bool) * (layout->desc->natts - layout->key_count));
	if (sequence != NULL)
	{
		memcpy(row->tts_values + layout->width, sequence, sizeof(Datum) * layout->sequence_count);
		memset(row->tts_isnull + layout->width, false, sizeof(bool) * layout->sequence_count);
	}
	event_set_kind(layout, row, kind);
	row->tts_values[layout->desc->natts] = Int64GetDatum(position);
	row->tts_isnull[layout->kind_column] = row->tts_isnull[layout->desc->natts] = false;
	tuplesort_puttupleslot(self->sort, row);
}

/*
 * Note a delete of the key.  The sequence is as in Deletion, and replaces that of a delete which is
 * already held at this position.
 */
void
deletions_add(Deletions *self, TupleTableSlot *key, int64 position, const Datum *sequence)
{
	add_sorted(self, key, position, self->layout->dataset->has_history ? sequence : NULL,
			   EVENT_DELETE);
	self->last_delete = Max(self->last_delete, position);
}

void
deletions_add_row(Deletions *self, TupleTableSlot *key, int64 position)
{
	add_sorted(self, key, position, NULL, EVENT_UPSERT);
	self->last_row = Max(self->last_row, position);
}

void
deletions_add_truncate(Deletions *self, int64 position)
{
	self->last_truncate = Max(self->last_truncate, position);
}

/* Has an earlier batch deleted any key after the position?  If not, no lookup is needed. */
bool
deletions_may_follow(const Deletions *self, int64 position)
{
	return position < self->held_delete || position < self->held_truncate;
}

static const Datum *
read_sequence(const Layout *layout, List *texts)
{
	Datum *sequence = palloc(sizeof(Datum) * layout->sequence_count);

	foreach_ptr(char, text, texts)
	{
		int i = foreach_current_index(text);

		sequence[i] =
			value_from_text(text, TupleDescAttr(layout->desc, layout->width + i)->atttypid, -1);
	}
	return texts != NIL ? sequence : NULL;
}

/* Return the key's first deletion after the position, among earlier batches; or NULL. */
Deletion *
deletions_find_next(Deletions *self, TupleTableSlot *key, int64 position)
{
	Deletion *next = palloc(sizeof(Deletion));
	bool is_truncated = position < self->held_truncate;

	foreach_ptr(HeldItem, item, held_read(self->held, key))
	{
		if ((item->kind != HELD_DELETE && item->kind != HELD_FORGOTTEN) ||
			item->position <= position)
			continue;

		/* The items are in order of position, so the truncate comes before this and the rest. */
		if (is_truncated && item->kind == HELD_DELETE && item->position > self->held_truncate)
			break;
		*next = (Deletion){item->position, read_sequence(self->layout, item->values),
						   item->kind == HELD_FORGOTTEN};
		return next;
	}
	*next = (Deletion){self->held_truncate};
	return is_truncated ? next : NULL;
}

/* Has an earlier batch added a row for the key with a later position? */
bool
deletions_has_later_row(Deletions *self, TupleTableSlot *key, int64 position)
{
	return position < self->held_row && position < find_position(self, key, HELD_ROW);
}

/*
 * Refuse to replay a delete from quarantine if its key has a row, since nothing tells whether that
 * row came before the delete or after it.
 */
void
deletions_refuse_replay(const Deletions *self, TupleTableSlot *key)
{
	KeyLookup *lookup = key_lookup_begin(self->layout, 0, false);
	bool is_present = key_lookup_status(lookup, key).is_present;

	key_lookup_end(lookup);
	if (is_present)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("it deletes the key %s, whose row in %s may be later by now; "
					   "call dlt.purge if it is not, and then dlt.discard",
					   row_describe(key, self->layout->key_count), self->layout->dataset->name));
}

static void
add_item(Deletions *self, HeldKind kind, int64 position, List *values)
{
	HeldItem *item = palloc(sizeof(HeldItem));

	*item = (HeldItem){kind, position, .values = values};
	self->items = lappend(self->items, item);
}

/* Release an item.  One that was never stored leaves the list at once, to keep the list short. */
static void
release_item(Deletions *self, HeldItem *item)
{
	item->is_released = true;
	if (!tid_is_valid(&item->tid))
		self->items = list_delete_ptr(self->items, item);
}

/* Hold the position, unless the key has a later one of the kind. */
static void
hold_last(Deletions *self, HeldKind kind, int64 position)
{
	HeldItem *last = find_last(self->items, kind);

	if (position == NO_POSITION || (last != NULL && last->position >= position))
		return;
	if (last != NULL)
		release_item(self, last);
	add_item(self, kind, position, NIL);
}

/* Hold a delete with its sequence.  Past MAX_HELD_DELETES, the oldest becomes HELD_FORGOTTEN. */
static void
hold_for_history(Deletions *self, const TupleTableSlot *event, int64 position)
{
	const Layout *layout = self->layout;
	List *texts = NIL;
	HeldItem *same = NULL;
	HeldItem *oldest = NULL;
	int count = 0;

	for (int i = layout->width; i < layout->kind_column && !event->tts_isnull[i]; i++)
		texts = lappend(
			texts, value_to_text(event->tts_values[i], TupleDescAttr(layout->desc, i)->atttypid));
	foreach_ptr(HeldItem, item, self->items)
	{
		if (item->kind != HELD_DELETE || item->is_released)
			continue;
		count++;
		if (item->position == position)
			same = item;
		if (oldest == NULL || item->position < oldest->position)
			oldest = item;
	}

	/* A tombstone has the position of its delete but finds no row.  Keep the delete's sequence. */
	if (same != NULL && texts == NIL)
		return;
	if (same != NULL)
		release_item(self, same);
	else if (oldest != NULL && count >= MAX_HELD_DELETES)
	{
		hold_last(self, HELD_FORGOTTEN, oldest->position);
		release_item(self, oldest);
	}
	add_item(self, HELD_DELETE, position, texts);
}

/* Store the items of the current key, and load those of the next unless it is NULL. */
static void
change_key(Deletions *self, TupleTableSlot *key)
{
	const Layout *layout = self->layout;

	held_write(self->held, self->key, self->items);
	self->items = NIL;
	MemoryContextReset(self->key_context);
	if (key == NULL)
		return;
	layout_keep(layout, self->key, layout_draft(layout, key, layout->key_count));
	self->items = held_read(self->held, self->key);
}

static void
hold_sorted(TupleTableSlot *row, void *arg)
{
	Deletions *self = arg;
	const Layout *layout = self->layout;
	MemoryContext previous = MemoryContextSwitchTo(self->key_context);
	int64 position;

	slot_getallattrs(row);
	position = DatumGetInt64(row->tts_values[layout->desc->natts]);
	if (TTS_EMPTY(self->key) || !layout_same_key(layout, self->key, row))
		change_key(self, row);
	if (event_kind(layout, row) == EVENT_UPSERT)
		hold_last(self, HELD_ROW, position);
	else if (layout->dataset->has_history)
		hold_for_history(self, row, position);
	else
		hold_last(self, HELD_DELETE, position);
	MemoryContextSwitchTo(previous);
}

/* Merge the batch's deletions into the held items, key by key. */
static void
hold_all(Deletions *self)
{
	int guc_level = NewGUCNestLevel();

	guc_use_portable_styles();
	self->key_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt key", ALLOCSET_DEFAULT_SIZES);
	sorter_finish(self->sort, self->row->tts_tupleDescriptor, (RowSink){hold_sorted, self});
	change_key(self, self->no_key);
	hold_last(self, HELD_DELETE, self->last_delete);
	hold_last(self, HELD_TRUNCATE, self->last_truncate);
	hold_last(self, HELD_ROW, self->last_row);
	change_key(self, NULL);
	MemoryContextDelete(self->key_context);
	AtEOXact_GUC(false, guc_level);
}

/* End the batch.  If no message can be replayed any more, forget all deletions, held ones too. */
void
deletions_end(Deletions *self, bool may_be_replayed)
{
	if (may_be_replayed)
		hold_all(self);
	else
	{
		tuplesort_end(self->sort);
		if (self->held_delete != NO_POSITION || self->held_truncate != NO_POSITION ||
			self->held_row != NO_POSITION)
			held_forget_deletions(self->held);
	}
	held_close(self->held);
}
