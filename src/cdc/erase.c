/*
 * Keeping purged rows of a target of apply_changes from coming back.
 *
 * The ledger forgets their events, values and all, and keeps a tombstone that no late or repeated
 * event passes.  In a history, one tombstone serves a whole run of purged versions, so that
 * purging for retention bounds the ledger too.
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
	EntryFile *file; /* without history, nothing below this is used */

	Tuplesortstate *sort; /* the versions, as bare events */
	Timeline *timeline;
	Cutoffs *truncates;
	Writer *ledger;

	/* The run being erased, whose next event the timeline shows. */
	TupleTableSlot *key;   /* empty before the first */
	TupleTableSlot *first; /* empty if it goes on from an earlier purge */
	TupleTableSlot *last;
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
		self->file = entries_open(layout, 0);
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

static void
erase_latest(Eraser *self, TupleTableSlot *row)
{
	const Layout *layout = self->layout;
	List *entries = entries_read(self->file, row, row);

	if (entries != NIL)
		entries_write(self->file, row,
					  list_make1(entry_create(layout, EVENT_PURGED, layout->all_values,
											  ((Entry *) llast(entries))->sequence)));
}

/* This row is being purged.  Call in a short-lived memory context. */
void
eraser_put(Eraser *self, ItemPointer tid)
{
	const Layout *layout = self->layout;
	TupleTableSlot *version;

	finder_fetch(self->finder, tid);
	if (self->file != NULL)
	{
		held_forget_key(self->held, self->finder->row);
		erase_latest(self, self->finder->row);
		return;
	}
	version = layout_draft(layout, self->finder->row, layout->width + 1);
	memset(version->tts_isnull + layout->key_count, true,
		   sizeof(bool) * (layout->width - layout->key_count));
	tuplesort_puttupleslot(self->sort, version);
}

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

	/* What the next event took over from the run, it now has to give itself. */
	if (next != NULL && event_is_partial(layout, next) && !is_at(self, EVENT_ENDED_UPSERT))
		writer_update(self->ledger, self->timeline->entry_tid,
					  layout_draft(layout, next, layout->given_column));
	ExecClearTuple(self->last);
}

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

/* The versions that were hidden behind it go too. */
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

	/* Of an upsert that a departure ended, the delete stays and the values go. */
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
	if (self->file != NULL)
	{
		entries_close(self->file);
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
