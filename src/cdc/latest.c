/*
 * Applying events to a table that keeps the latest row per key: SCD type 1.
 *
 * This is last-writer-wins for each column.  The invariant is that a column has the value of the
 * last event, by sequence, that gave it one, where a delete gives null to all columns.  A key's
 * entries (entries.c) tell which events those were.  So a new event, whenever it arrives, sets the
 * columns that no later entry gives, and the row exists if the last entry is an upsert.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "cdc/entries.h"
#include "cdc/keyed_writer.h"
#include "cdc/latest.h"
#include "cdc/ledger.h"
#include "util/compat.h"

/* A key's state is copied to fresh memory once its events have left this much garbage. */
#define MAX_KEY_BYTES ((Size) 256 * 1024)

typedef struct Latest
{
	const Layout *layout;
	const Cutoffs *truncates;
	Tally *tally;
	bool loses_ties;
	Finder *finder; /* NULL if the table is empty */
	KeyedWriter *writer;
	EntryTable *ledger;
	MemoryContext context; /* for one key */
	MemoryContext spare_context;
	Size move_at; /* the size of context at which to swap the two */

	/* The key being worked on. */
	bool is_stored;
	TupleTableSlot *row;		/* as it is to be; all nulls but the key if it is to be gone */
	List *entries;				/* in order of sequence */
	const Datum *newest;		/* its highest sequence before this batch, or NULL */
	const Bitmapset *was_given; /* by the entries that have been taken back */
	bool has_retracted;
} Latest;

static void
set_column(Latest *self, int position, const TupleTableSlot *from)
{
	Form_pg_attribute column = TupleDescAttr(self->layout->desc, position);
	Datum value = from->tts_values[position];

	self->row->tts_isnull[position] = from->tts_isnull[position];
	self->row->tts_values[position] = from->tts_isnull[position] || column->attbyval ?
										  value :
										  datumCopy(value, false, column->attlen);
}

static bool
is_truncated(const Latest *self, const Datum *sequence)
{
	const Datum *truncate = self->truncates->latest;

	return truncate != NULL && layout_compare(self->layout, sequence, truncate) < 0;
}

/* Return the columns that are given by the entries from this index on. */
static Bitmapset *
given_from(const Latest *self, int place)
{
	Bitmapset *given = NULL;

	for (int i = place; i < list_length(self->entries); i++)
		given = bms_add_members(given, ((Entry *) list_nth(self->entries, i))->given);
	return given;
}

/* Drop the entries below the latest truncate, and null the columns that only they gave. */
static void
forget_truncated(Latest *self)
{
	Bitmapset *given;
	int count = 0;

	foreach_ptr(Entry, entry, self->entries)
		count += is_truncated(self, entry->sequence);
	if (count == 0)
		return;
	self->entries = list_copy_tail(self->entries, count);
	given = given_from(self, 0);
	for (int i = self->layout->key_count; i < self->layout->width; i++)
		self->row->tts_isnull[i] |= !bms_is_member(i, given);
}

/* Load the row and the entries of an event's key. */
static void
begin_key(Latest *self, TupleTableSlot *event)
{
	const Layout *layout = self->layout;

	if (self->finder != NULL)
		finder_seek_onward(self->finder, event);
	self->is_stored = self->finder != NULL && finder_next_of_key(self->finder, event);
	if (self->is_stored)
		row_store(self->row, self->finder->row, layout->width);
	else
	{
		ExecStoreAllNullTuple(self->row);
		for (int i = 0; i < layout->key_count; i++)
			set_column(self, i, event);
	}
	self->entries = entries_read(self->ledger, event, self->is_stored ? self->row : NULL);
	self->newest = self->entries != NIL ? ((Entry *) llast(self->entries))->sequence : NULL;
	self->was_given = NULL;
	self->has_retracted = false;
	if (self->truncates->first_added != NULL)
		forget_truncated(self);
}

/* Drop each entry whose columns are all given by later ones.  The last entry always stays. */
static void
prune(Latest *self)
{
	const Bitmapset *later = ((Entry *) llast(self->entries))->given;

	for (int i = list_length(self->entries) - 2; i >= 0; i--)
	{
		const Entry *entry = list_nth(self->entries, i);

		Assert(layout_compare(self->layout, entry->sequence,
							  ((Entry *) list_nth(self->entries, i + 1))->sequence) <= 0);
		if (bms_is_subset(entry->given, later))
			self->entries = list_delete_nth_cell(self->entries, i);
		else
			later = bms_union(later, entry->given);
	}
}

/* Copy these columns of an event into the row.  With reports_change, return whether it changed. */
static bool
set_columns(Latest *self, TupleTableSlot *event, const Bitmapset *columns, bool sets_key,
			bool reports_change)
{
	TupleTableSlot *before =
		reports_change ? layout_draft(self->layout, self->row, self->layout->width) : NULL;

	/* Equal keys may differ in their bytes, and the last upsert's are kept. */
	if (sets_key)
	{
		for (int i = 0; i < self->layout->key_count; i++)
			set_column(self, i, event);
	}
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		set_column(self, i, event);
	return reports_change && !row_key_equal(self->layout->contents, before, self->row);
}

/* Apply one event to the key's row and entries, in memory. */
static void
apply_event(Latest *self, TupleTableSlot *event)
{
	const Layout *layout = self->layout;
	const Datum *sequence = event_sequence(layout, event);
	const Bitmapset *given = event_given(layout, event);
	EventKind kind = event_kind(layout, event);
	Entry *tied = NULL;
	int after = 0; /* the place of the first later entry */
	const Bitmapset *columns;
	bool is_last;
	bool has_changed;

	/* The key starts afresh, even though its delete has a higher sequence. */
	if (kind == EVENT_RETURN)
	{
		kind = EVENT_UPSERT;
		if (self->entries != NIL && kind_is_delete(((Entry *) llast(self->entries))->kind))
			self->entries = NIL;
	}
	foreach_ptr(Entry, entry, self->entries)
	{
		int order = layout_compare(layout, entry->sequence, sequence);

		after += order <= 0;
		tied = order == 0 ? entry : tied;
	}
	is_last = after == list_length(self->entries);

	/* An EVENT_UNSELECTED loses a tie, and an EVENT_PURGED wins one. */
	if ((kind == EVENT_UNSELECTED || self->loses_ties) && tied != NULL)
		return;
	if (tied != NULL && tied->kind == EVENT_PURGED)
	{
		self->tally->late += is_last;
		return;
	}
	columns = is_last ? given : bms_difference(given, given_from(self, after));
	has_changed = set_columns(self, event, columns, is_last && kind == EVENT_UPSERT, tied != NULL);
	if (tied != NULL && (has_changed || tied->kind != kind))
		self->tally->tied++;

	if (tied == NULL)
		self->entries =
			list_insert_nth(self->entries, after, entry_create(layout, kind, given, sequence));
	else if (tied->kind != kind || !bms_is_subset(given, tied->given))
		*tied = *entry_create(layout, kind, bms_union(given, tied->given), sequence);
	prune(self);
}

/* Forget the entry that has this sequence, and the values that came from it.  A purge stays. */
static void
retract_entry(Latest *self, const Datum *sequence)
{
	foreach_ptr(Entry, entry, self->entries)
	{
		int place = foreach_current_index(entry);
		const Bitmapset *supplied;

		if (entry->kind == EVENT_PURGED ||
			layout_compare(self->layout, entry->sequence, sequence) != 0)
			continue;
		supplied = bms_difference(entry->given, given_from(self, place + 1));
		for (int i = -1; (i = bms_next_member(supplied, i)) >= 0;)
			self->row->tts_isnull[i] = true;
		self->was_given = bms_union(self->was_given, entry->given);
		self->has_retracted = true;
		self->entries = list_delete_nth_cell(self->entries, place);
		return;
	}
}

/* Has the key lost an event or a value for which nothing has come? */
static bool
is_unreplaced(const Latest *self)
{
	return self->has_retracted &&
		   (self->entries == NIL || !bms_is_subset(self->was_given, given_from(self, 0)) ||
			layout_compare(self->layout, ((Entry *) llast(self->entries))->sequence, self->newest) <
				0);
}

/*
 * Copy the key's state to the spare context, and switch to that.  This is a semispace garbage
 * collection, which bounds the memory of a key that has very many events.
 */
static void
move_to_fresh_memory(Latest *self)
{
	MemoryContext old_context = self->context;
	List *old_entries = self->entries;

	self->context = self->spare_context;
	self->spare_context = old_context;
	MemoryContextSwitchTo(self->context);
	for (int i = 0; i < self->layout->width; i++)
		set_column(self, i, self->row);
	self->entries = NIL;
	foreach_ptr(Entry, old, old_entries)
	{
		Entry *entry = entry_create(self->layout, old->kind, old->given, old->sequence);

		entry->tid = old->tid;
		self->entries = lappend(self->entries, entry);
	}
	if (self->newest != NULL)
		self->newest = layout_copy_sequence(self->layout, self->newest);
	self->was_given = bms_copy(self->was_given);
	MemoryContextReset(old_context);
	self->move_at = MAX_KEY_BYTES + (2 * MemoryContextMemAllocated(self->context, false));
}

/* Write the key's row and entries, where they have changed. */
static void
end_key(Latest *self)
{
	const Entry *last = self->entries != NIL ? llast(self->entries) : NULL;
	ItemPointer tid = self->is_stored ? &self->finder->stored->tts_tid : NULL;
	bool is_implied = !keyed_writer_may_alter_rows(self->writer) &&
					  entries_are_implied(self->ledger, self->entries, self->row);

	if (last == NULL || last->kind != EVENT_UPSERT)
	{
		if (self->is_stored)
			keyed_writer_delete(self->writer, tid);
	}
	else if (!self->is_stored ||
			 !row_key_equal(self->layout->contents, self->finder->row, self->row))
		keyed_writer_put(self->writer, tid, self->row);
	entries_write(self->ledger, self->row, is_implied ? NIL : self->entries);
}

/* Apply all of the queue's events for its next key. */
static void
apply_key(Latest *self, EventQueue *queue)
{
	const Layout *layout = self->layout;
	MemoryContext previous = MemoryContextSwitchTo(self->context);
	TupleTableSlot *event = queue->next;

	self->move_at = MAX_KEY_BYTES;
	begin_key(self, event);
	do
	{
		const Datum *sequence = event_sequence(layout, event);

		if (event_kind(layout, event) == EVENT_RETURN)
			self->newest = NULL;
		if (event_kind(layout, event) == EVENT_RETRACT)
			retract_entry(self, sequence);
		else if (event_kind(layout, event) != EVENT_VISIT)
		{
			self->tally->late +=
				cutoffs_make_late(self->truncates, sequence) ||
				(self->newest != NULL && layout_compare(layout, sequence, self->newest) < 0);
			if (!is_truncated(self, sequence))
				apply_event(self, event);
		}
		queue_advance(queue);
		event = queue_next_of_key(queue, self->row);
		if (event != NULL && MemoryContextMemAllocated(self->context, false) > self->move_at)
			move_to_fresh_memory(self);
	} while (event != NULL);
	queue->unreplaced += is_unreplaced(self);
	end_key(self);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(self->context);
}

/*
 * Sort the queue, and apply it to a target without history.  The batch's truncates must have been
 * saved.  The caller holds the dataset's lock and acts as its owner.
 */
void
latest_apply(EventQueue *queue, const Cutoffs *truncates, Tally *tally)
{
	const Layout *layout = queue->layout;
	Latest self = {layout, truncates, tally, queue->loses_ties};

	/* A new truncate affects every key, and also removes the tombstones before it. */
	if (truncates->first_added != NULL)
	{
		queue_put_visits(queue, layout->table, truncates->latest, NULL, NULL);
		queue_put_visits(queue, ledger_target(layout), truncates->latest, NULL, NULL);
	}
	queue_admit_keys(queue);
	queue_sort(queue);

	self.finder = finder_open_for_keys(layout->table, queue->count);
	self.writer = keyed_writer_open(layout, tally);
	self.ledger = entries_open(layout, queue->count);
	self.row = MakeSingleTupleTableSlot(layout->table->desc, &TTSOpsVirtual);
	self.context = AllocSetContextCreate(CurrentMemoryContext, "dlt key", ALLOCSET_DEFAULT_SIZES);
	self.spare_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt key", ALLOCSET_DEFAULT_SIZES);
	while (queue->next != NULL)
		apply_key(&self, queue);

	entries_close(self.ledger);
	finder_close(self.finder);
	keyed_writer_close(self.writer);
}
