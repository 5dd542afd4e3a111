/*
 * Keeping purged rows of a target of apply_changes from coming back.
 *
 * The ledger forgets the events of a purged row, values included, and gets a tombstone that rejects
 * late and repeated events.  In a history, adjacent purged versions of a key form a "run", and one
 * tombstone covers the whole run.  Purging for retention therefore bounds the ledger too.
 */
#include "postgres.h"

#include "cdc/cutoffs.h"
#include "cdc/entries.h"
#include "cdc/erase.h"
#include "cdc/held.h"
#include "cdc/timeline.h"
#include "util/compat.h"
#include "util/sorter.h"
#include "write/writer.h"

struct Eraser
{
	const Layout *layout;
	Finder *finder;
	Held *held;
	EntryTable *entry_table; /* NULL in a history, which uses the fields below instead */

	Tuplesortstate *sort; /* the versions, as bare events */
	Timeline *timeline;
	Cutoffs *truncates;
	Writer *ledger;

	/* The run being erased.  The timeline is at the event that follows it. */
	TupleTableSlot *key;   /* empty before the first run */
	TupleTableSlot *first; /* its first event; empty if it continues an earlier purge */
	TupleTableSlot *last;  /* its last event so far; empty if no run is open */
};

/* Call before any row is deleted, and after opening the writer that deletes them. */
Eraser *
eraser_begin(const Dataset *dataset)
{
	Eraser *self = palloc0(sizeof(Eraser));
	const Layout *layout = self->layout = layout_create(dataset);

	self->finder = finder_open(layout->table, true);
	self->held = held_open(layout, 0);
	if (!dataset->has_history)
	{
		self->entry_table = entries_open(layout, 0);
		return self;
	}
	self->sort = sorter_begin(layout->desc,
							  lappend_int(row_first_columns(layout->key_count), layout->width));
	self->timeline = timeline_open(layout, 0);
	self->truncates = cutoffs_open(layout, true);
	self->ledger =
		writer_open(self->timeline->ledger->relid, self->timeline->ledger->columns, NULL);
	self->key = layout_slot(layout);
	self->first = layout_slot(layout);
	self->last = layout_slot(layout);
	return self;
}

/* Without history: replace the key's entries by a tombstone at the sequence of the last one. */
static void
erase_latest(Eraser *self, TupleTableSlot *row)
{
	const Layout *layout = self->layout;
	List *entries = entries_read(self->entry_table, row, row);

	if (entries != NIL)
		entries_write(self->entry_table, row,
					  list_make1(entry_create(layout, EVENT_PURGED, layout->all_values,
											  ((Entry *) llast(entries))->sequence)));
}

/* Note that the row at tid is being purged.  Call in a short-lived memory context. */
void
eraser_put(Eraser *self, ItemPointer tid)
{
	const Layout *layout = self->layout;
	TupleTableSlot *version;

	finder_fetch(self->finder, tid);
	if (self->entry_table != NULL)
	{
		held_forget_key(self->held, self->finder->row);
		erase_latest(self, self->finder->row);
		return;
	}

	/* Runs can be found only in order, so sort the key and start of each version. */
	version = layout_draft(layout, self->finder->row, layout->width + 1);
	memset(version->tts_isnull + layout->key_count, true,
		   sizeof(bool) * (layout->width - layout->key_count));
	tuplesort_puttupleslot(self->sort, version);
}

/* Is the timeline at an event of this kind? */
static bool
is_at(const Eraser *self, EventKind kind)
{
	return self->timeline->event != NULL && event_kind(self->layout, self->timeline->event) == kind;
}

static bool
is_at_start(const Eraser *self)
{
	return is_at(self, EVENT_START) || is_at(self, EVENT_ENDED_START);
}

static bool
is_at_moment(const Eraser *self, const Datum *moment)
{
	return self->timeline->event != NULL &&
		   layout_compare_moments(self->layout, event_sequence(self->layout, self->timeline->event),
								  moment) == 0;
}

static void
add_tombstone(Eraser *self, const Datum *sequence, EventKind kind)
{
	writer_insert(self->ledger, layout_draft_bare(self->layout, self->key, sequence, kind));
}

/* Write the tombstones for the open run, if there is one. */
static void
end_run(Eraser *self)
{
	const Layout *layout = self->layout;
	TupleTableSlot *next = self->timeline->event;
	const Datum *last = event_sequence(layout, self->last);
	const Datum *truncate;
	bool is_truncated;
	bool is_current;

	if (TTS_EMPTY(self->last))
		return;
	truncate = cutoffs_first_after(self->truncates, last);
	is_truncated =
		truncate != NULL &&
		(next == NULL || layout_compare(layout, truncate, event_sequence(layout, next)) < 0);
	is_current = next == NULL && !is_truncated;
	if (!TTS_EMPTY(self->first) &&
		(!is_current || layout_compare(layout, event_sequence(layout, self->first), last) < 0))
		add_tombstone(self, event_sequence(layout, self->first), EVENT_PURGED_RANGE);

	/* The range lasts until the next stored event, so there must be one where the run ended. */
	if (is_truncated)
		add_tombstone(self, truncate, EVENT_DELETE);
	else if (is_current)
	{
		add_tombstone(self, last, EVENT_PURGED);
		held_forget_key(self->held, self->key);
	}

	/* A partial event can no longer inherit from the run, so mark it as giving all columns. */
	if (next != NULL && event_is_partial(layout, next) && !is_at(self, EVENT_ENDED_UPSERT))
		writer_update(self->ledger, self->timeline->entry_tid,
					  layout_draft(layout, next, layout->given_column));
	ExecClearTuple(self->last);
}

/* Begin a run at this version, and move the timeline to the event that started it. */
static void
begin_run(Eraser *self, TupleTableSlot *version)
{
	const Datum *start;
	bool goes_on;

	layout_keep(self->layout, self->key, version);
	start = event_sequence(self->layout, self->key);
	timeline_find_last(self->timeline, self->key, start);
	goes_on = is_at(self, EVENT_PURGED_RANGE);

	/* With several parts to the sequence, the version before may have events at this moment. */
	timeline_seek(self->timeline, self->key, start);
	while (is_at_moment(self, start) && !is_at_start(self))
	{
		goes_on = is_at(self, EVENT_PURGED_RANGE);
		timeline_advance(self->timeline);
	}
	ExecClearTuple(self->first);
	if (!goes_on && self->timeline->event != NULL)
		layout_keep(self->layout, self->first, self->timeline->event);
}

/*
 * Delete a version's events from the ledger, extending the open run if the version follows it
 * directly.  Versions that started at the same moment, and so have no row, go too.
 */
static void
erase_version(TupleTableSlot *version, void *arg)
{
	Eraser *self = arg;
	const Datum *start = event_sequence(self->layout, version);

	slot_getallattrs(version);
	if (TTS_EMPTY(self->last) || !layout_same_key(self->layout, self->key, version) ||
		!is_at_moment(self, start) || !is_at_start(self))
	{
		end_run(self);
		begin_run(self, version);
	}
	while (is_at_moment(self, start) || is_at(self, EVENT_UPSERT))
	{
		layout_keep(self->layout, self->last, self->timeline->event);
		if (self->timeline->entry_tid != NULL)
			writer_delete(self->ledger, self->timeline->entry_tid);
		timeline_advance(self->timeline);
	}

	/* If a departure ended the version, keep the delete but not the upsert's values. */
	if (is_at(self, EVENT_ENDED_UPSERT))
		writer_update(self->ledger, self->timeline->entry_tid,
					  layout_draft_bare(self->layout, self->key,
										event_sequence(self->layout, self->timeline->event),
										EVENT_DELETE));
}

void
eraser_end(Eraser *self)
{
	finder_close(self->finder);
	if (self->entry_table != NULL)
	{
		entries_close(self->entry_table);
		held_close(self->held);
		return;
	}
	sorter_finish(self->sort, self->layout->desc, (RowSink){erase_version, self});
	end_run(self);
	held_close(self->held);
	writer_close(self->ledger);
	cutoffs_close(self->truncates);
	timeline_close(self->timeline);
}
