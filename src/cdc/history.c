/*
 * Applying events to a table that keeps each key's versions: SCD type 2.
 *
 * The invariant is that a key's versions are what replaying all its events in order would give.  To
 * keep it, we merge the new events with the stored ones (timeline.c), compute the versions again,
 * and write those that differ (versions.c).
 *
 * Only "segments" of a key's history are replayed.  A segment begins at a new event.  It ends at
 * the first stored event after which all must come out as stored, such as an unchanged delete or
 * start of a version.  The work thus depends on what an event changes, and not on the length of the
 * history.  Only two events are in memory at a time.
 *
 * Whether a stored event starts a version is decided again only if it or the event before it has
 * changed.  So a change to the list of tracked columns leaves the existing history as it is.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "cdc/history.h"
#include "cdc/timeline.h"
#include "cdc/versions.h"
#include "util/compat.h"

/* A point of a key's history: all its events at one sequence, merged into one. */
typedef struct HistoryPoint
{
	TupleTableSlot *event; /* empty if there is none */
	ItemPointerData tid;   /* valid if the ledger holds it */
	bool is_changed;	   /* it is new, or new events or inherited values have altered it */
	bool is_implied;	   /* its version's row implies it, and the ledger lacks it */
	bool is_ended;		   /* it is an upsert, and a departure follows at the same sequence */
} HistoryPoint;

typedef struct History
{
	const Layout *layout;
	EventQueue *queue;
	Cutoffs *truncates;
	Tally *tally;
	Timeline *timeline;
	Versions *versions;
	Writer *ledger;
	bool rows_imply_events; /* a version's row can stand in for the event that started it */
	MemoryContext context;	/* for one point */

	/* The segment being worked on. */
	TupleTableSlot *first;	/* its first new event, which gives the key */
	TupleTableSlot *newest; /* the key's last stored event; empty if that precedes first */
	HistoryPoint previous;
	HistoryPoint current;
	bool is_open; /* the key has a row after the previous point */
} History;

/* Load the timeline's event into a point, which is left empty if there is none. */
static void
take_stored(History *self, HistoryPoint *point)
{
	const Timeline *timeline = self->timeline;

	point->is_changed = false;
	point->is_implied = timeline->entry_tid == NULL;
	ItemPointerSetInvalid(&point->tid);
	if (timeline->entry_tid != NULL)
		point->tid = *timeline->entry_tid;
	if (timeline->event != NULL)
		layout_keep(self->layout, point->event, timeline->event);
	else
		ExecClearTuple(point->event);
}

/*
 * Was the timeline's version still open just after its event?
 *
 * The version is compared with the event, because a trigger may have suppressed the row that the
 * event itself started.
 */
static bool
leaves_version_open(const Timeline *timeline)
{
	const Layout *layout = timeline->layout;
	const Datum *moment;

	if (timeline->version == NULL || timeline->event == NULL)
		return false;
	moment = event_sequence(layout, timeline->event);
	if (event_kind(layout, timeline->event) == EVENT_START)
		return layout_compare_moments(layout, event_sequence(layout, timeline->version), moment) ==
			   0;
	return event_kind(layout, timeline->event) == EVENT_UPSERT &&
		   (version_is_current(layout, timeline->version) ||
			layout_compare_moments(layout, version_end(layout, timeline->version), moment) >= 0);
}

/*
 * Begin a segment at the queue's next event.  The stored event before it becomes the previous
 * point, and the timeline moves to the first stored event that has to be replayed.
 */
static void
begin_segment(History *self)
{
	const Layout *layout = self->layout;
	Timeline *timeline = self->timeline;
	bool is_new_key = TTS_EMPTY(self->first) || !queue_next_of_key(self->queue, self->first);
	const Datum *sequence;
	bool is_late;

	layout_keep(layout, self->first, self->queue->next);
	sequence = event_sequence(layout, self->first);
	if (is_new_key)
		timeline_find_last_onward(timeline, self->first);
	else
		timeline_find_last(timeline, self->first, NULL);
	is_late = timeline->event != NULL &&
			  layout_compare(layout, event_sequence(layout, timeline->event), sequence) >= 0;

	/* Only the last version to start at a moment has a row, so replay that whole moment. */
	ExecClearTuple(self->newest);
	if (is_late)
	{
		layout_keep(layout, self->newest, timeline->event);
		timeline_find_last(timeline, self->first, sequence);
	}
	take_stored(self, &self->previous);
	self->is_open = leaves_version_open(timeline);
	versions_resume(self->versions, timeline->version, timeline->version_tid);
	self->versions->may_differ = self->truncates->first_added != NULL;
	if (is_late)
		timeline_seek(timeline, self->first, sequence);
	else
		timeline_stop(timeline);
}

/* Is a new event older than a truncate or an event of an earlier batch?  This is only counted. */
static bool
is_late(const History *self, TupleTableSlot *event)
{
	const Layout *layout = self->layout;
	const Datum *sequence = event_sequence(layout, event);

	return cutoffs_make_late(self->truncates, sequence) ||
		   (!TTS_EMPTY(self->newest) &&
			layout_compare(layout, sequence, event_sequence(layout, self->newest)) < 0);
}

/*
 * Does a new event fall within a range of purged versions?  If those were the key's first, all
 * earlier sequences count as purged too.
 *
 * order is 0 if the timeline's event has the same sequence, and positive if it is later or missing.
 */
static bool
falls_in_purged(const History *self, int order)
{
	const TupleTableSlot *previous = self->previous.event;
	const TupleTableSlot *next = self->timeline->event;

	if (order > 0 && !TTS_EMPTY(previous))
		return event_kind(self->layout, previous) == EVENT_PURGED_RANGE;
	return next != NULL && kind_is_purged(event_kind(self->layout, next));
}

/* Merge a tied event into the current point.  The later one wins in the columns that it gives. */
static void
merge_tied(History *self, TupleTableSlot *event)
{
	const Layout *layout = self->layout;
	TupleTableSlot *old = self->current.event;
	TupleTableSlot *merged = layout_draft(layout, event, layout->desc->natts);
	const Bitmapset *given = event_given(layout, event);
	const Bitmapset *old_given = event_given(layout, old);

	for (int i = layout->key_count; i < layout->width; i++)
	{
		if (bms_is_member(i, given))
			continue;
		merged->tts_values[i] = old->tts_values[i];
		merged->tts_isnull[i] = old->tts_isnull[i];
	}

	/* A mere repeat changes nothing, and does not count as a tie. */
	if (kind_is_upsert(event_kind(layout, old)) == kind_is_upsert(event_kind(layout, event)) &&
		bms_is_subset(given, old_given) && row_key_equal(layout->contents, old, merged))
		return;
	merged->tts_values[layout->given_column] = given_to_datum(
		layout, bms_union(given, old_given), &merged->tts_isnull[layout->given_column]);
	layout_keep(layout, old, merged);
	self->current.is_changed = true;
	self->tally->tied++;
}

/* If the current point is an upsert and a departure in one, keep the upsert and return true. */
static bool
split_ended(History *self)
{
	const Layout *layout = self->layout;
	TupleTableSlot *event = self->current.event;
	EventKind kind = event_kind(layout, event);

	if (!kind_is_ended(kind))
		return false;
	event_set_kind(layout, event, kind == EVENT_ENDED_START ? EVENT_START : EVENT_UPSERT);
	return true;
}

/*
 * Make the next point current.  It starts as the timeline's event if has_stored, and otherwise as
 * the queue's.  Then all new events with the same sequence are merged in, in order of arrival.
 */
static void
take_point(History *self, bool has_stored)
{
	const Layout *layout = self->layout;
	HistoryPoint *point = &self->current;
	bool was_ended = false;
	TupleTableSlot *event;

	if (has_stored)
	{
		take_stored(self, point);
		was_ended = split_ended(self);
		if (self->timeline->version != NULL)
			versions_meet(self->versions, self->timeline->version_tid);
		timeline_advance(self->timeline);
	}
	else
	{
		layout_keep(layout, point->event, self->queue->next);
		if (event_kind(layout, point->event) == EVENT_DEPARTURE)
			event_set_kind(layout, point->event, EVENT_DELETE);
		ItemPointerSetInvalid(&point->tid);
		point->is_changed = true;
		self->tally->late += is_late(self, point->event);
		queue_advance(self->queue);
	}
	point->is_ended = was_ended;
	while ((event = queue_next_of_key(self->queue, self->first)) != NULL &&
		   layout_compare(layout, event_sequence(layout, event),
						  event_sequence(layout, point->event)) == 0)
	{
		if (event_kind(layout, event) == EVENT_DEPARTURE)
			point->is_ended = kind_is_upsert(event_kind(layout, point->event));
		else if (!self->queue->loses_ties && event_kind(layout, event) != EVENT_VISIT &&
				 event_kind(layout, event) != EVENT_UNSELECTED)
		{
			point->is_ended = false;
			self->tally->late += is_late(self, event);
			merge_tied(self, event);
		}
		queue_advance(self->queue);
		MemoryContextReset(self->context);
	}
	point->is_changed |= point->is_ended != was_ended;
}

/*
 * End the open version at the first truncate after its last event, unless that is later than until.
 * NULL sets no limit.
 */
static void
apply_truncate(History *self, const Datum *until)
{
	TupleTableSlot *last = self->previous.event;
	const Datum *truncate;

	if (!self->is_open)
		return;
	truncate = cutoffs_first_after(self->truncates, event_sequence(self->layout, last));
	if (truncate == NULL || (until != NULL && layout_compare(self->layout, truncate, until) > 0))
		return;
	versions_end(self->versions, last, truncate);
	self->is_open = false;
}

/* Fill the columns that the current upsert does not give from the open version, or with nulls. */
static void
inherit_values(History *self)
{
	const Layout *layout = self->layout;
	TupleTableSlot *event = self->current.event;
	TupleTableSlot *filled = layout_draft(layout, event, layout->desc->natts);
	const Bitmapset *given = event_given(layout, event);

	for (int i = layout->key_count; i < layout->width; i++)
	{
		if (bms_is_member(i, given))
			continue;
		filled->tts_isnull[i] = !self->is_open || self->previous.event->tts_isnull[i];
		filled->tts_values[i] = self->previous.event->tts_values[i];
	}
	if (row_key_equal(layout->contents, event, filled))
		return;
	layout_keep(layout, event, filled);
	self->current.is_changed = true;
}

/*
 * Return the kind that the current point should have, which for an upsert means deciding whether it
 * starts a version.  A partial upsert gets its missing values first.
 */
static EventKind
decide_kind(History *self)
{
	const Layout *layout = self->layout;
	EventKind kind = event_kind(layout, self->current.event);

	if (!kind_is_upsert(kind))
		return kind;
	if (event_is_partial(layout, self->current.event))
		inherit_values(self);
	if (!self->is_open)
		return EVENT_START;
	if (!self->current.is_changed && !self->previous.is_changed)
		return kind;
	if (row_key_equal(layout->tracked, self->previous.event, self->current.event))
		return EVENT_UPSERT;
	return EVENT_START;
}

/* Store a point in the ledger as an event of this kind. */
static void
record(History *self, HistoryPoint *point, EventKind kind)
{
	TupleTableSlot *entry = layout_draft(self->layout, point->event, self->layout->desc->natts);

	event_set_kind(self->layout, entry, kind);
	if (tid_is_valid(&point->tid))
		writer_update(self->ledger, &point->tid, entry);
	else
		writer_insert(self->ledger, entry);
}

/* Carry the current point into the ledger and the versions, and make it the previous one. */
static void
pass_point(History *self, EventKind kind, bool differs)
{
	HistoryPoint point = self->current;

	Assert(TTS_EMPTY(self->previous.event) ||
		   layout_compare(self->layout, event_sequence(self->layout, self->previous.event),
						  event_sequence(self->layout, point.event)) <= 0);

	/* This upsert overwrites its version's row, which then no longer implies the first event. */
	if (kind == EVENT_UPSERT && self->previous.is_implied)
		record(self, &self->previous, EVENT_START);
	if (differs && point.is_ended)
	{
		point.is_implied = false;
		record(self, &point, kind == EVENT_START ? EVENT_ENDED_START : EVENT_ENDED_UPSERT);
	}
	else if (differs)
	{
		point.is_implied = !tid_is_valid(&point.tid) && kind == EVENT_START &&
						   self->rows_imply_events && !event_is_partial(self->layout, point.event);
		if (!point.is_implied)
			record(self, &point, kind);
	}
	if (kind == EVENT_START)
		versions_start(self->versions, point.event);
	if (point.is_ended)
		versions_end(self->versions, point.event, event_sequence(self->layout, point.event));
	self->is_open = kind_is_upsert(kind) && !point.is_ended;

	/* Swap the points, so that each keeps a slot of its own. */
	self->current = self->previous;
	self->previous = point;
}

/*
 * Replay the next point.  Returns false, and ends the segment, if may_stop is set and the rest of
 * the key's history must come out as stored.
 */
static bool
redo_point(History *self, bool has_stored, bool may_stop)
{
	const Datum *sequence;
	EventKind kind;
	bool differs;

	take_point(self, has_stored);
	apply_truncate(self, event_sequence(self->layout, self->current.event));
	kind = decide_kind(self);
	sequence = event_sequence(self->layout, self->current.event);
	differs = self->current.is_changed || kind != event_kind(self->layout, self->current.event);
	self->versions->may_differ |= differs;

	if (self->is_open && kind != EVENT_UPSERT)
		versions_end(self->versions, self->previous.event, sequence);

	/* Nothing before an unchanged delete or start of a version can affect what follows it. */
	if (may_stop && (!self->versions->may_differ || (!differs && kind != EVENT_UPSERT)))
		return false;
	pass_point(self, kind, differs);
	return true;
}

/*
 * Move on to the moment of this sequence, or past the last moment if it is NULL.  Returns false if
 * the previous point is at that moment already.
 */
static bool
go_to_moment(History *self, const Datum *sequence)
{
	const Datum *previous = event_sequence(self->layout, self->previous.event);

	if (TTS_EMPTY(self->previous.event))
		return true;
	if (sequence != NULL && layout_compare_moments(self->layout, previous, sequence) == 0)
		return false;
	versions_leave_moment(self->versions, previous);
	return true;
}

/* Is this stored event's moment before the key's next new event, and after all new truncates? */
static bool
is_undisturbed(const History *self, const Datum *sequence, TupleTableSlot *next_new)
{
	const Layout *layout = self->layout;
	const Datum *truncate = self->truncates->last_added;

	return (next_new == NULL ||
			layout_compare_moments(layout, sequence, event_sequence(layout, next_new)) < 0) &&
		   (truncate == NULL || layout_compare_moments(layout, sequence, truncate) > 0);
}

/* Take one step in merging stored and new events.  Returns false once the segment has ended. */
static bool
continue_segment(History *self)
{
	const Layout *layout = self->layout;
	TupleTableSlot *stored = self->timeline->event;
	TupleTableSlot *next_new = queue_next_of_key(self->queue, self->first);
	const Datum *sequence;
	bool is_new_moment;
	int order;

	if (stored == NULL && next_new == NULL)
	{
		(void) go_to_moment(self, NULL);
		apply_truncate(self, NULL);
		if (self->is_open)
			versions_end(self->versions, self->previous.event, NULL);
		return false;
	}
	if (stored == NULL)
		order = 1;
	else if (next_new == NULL)
		order = -1;
	else
		order = layout_compare(layout, event_sequence(layout, stored),
							   event_sequence(layout, next_new));

	/* A visit only begins a segment, and an event among purged versions is discarded. */
	if (order >= 0 && (event_kind(layout, next_new) == EVENT_VISIT || falls_in_purged(self, order)))
	{
		self->tally->late += event_kind(layout, next_new) != EVENT_VISIT;
		queue_advance(self->queue);
		return true;
	}
	sequence = event_sequence(layout, order <= 0 ? stored : next_new);
	is_new_moment = go_to_moment(self, sequence);
	return redo_point(self, order <= 0,
					  is_new_moment && order < 0 && is_undisturbed(self, sequence, next_new));
}

/* May one of the batch's truncates fall within this version's period? */
static bool
spans_new_truncate(TupleTableSlot *version, void *arg)
{
	const Cutoffs *truncates = arg;
	const Layout *layout = truncates->layout;
	const Datum *start = event_sequence(layout, version);

	return layout_compare_moments(layout, start, truncates->last_added) <= 0 &&
		   (version_is_current(layout, version) ||
			layout_compare_moments(layout, version_end(layout, version), truncates->first_added) >=
				0);
}

/*
 * Sort the queue, and apply it to a history.  The batch's truncates must have been saved.  The
 * caller holds the dataset's lock and acts as its owner.
 */
void
history_apply(EventQueue *queue, Cutoffs *truncates, Tally *tally)
{
	const Layout *layout = queue->layout;
	History self = {layout, queue, truncates, tally};
	MemoryContext previous;

	if (truncates->first_added != NULL)
		queue_put_visits(queue, layout->table, truncates->first_added, spans_new_truncate,
						 truncates);
	queue_admit_keys(queue);
	queue_sort(queue);

	self.timeline = timeline_open(layout, queue->count);
	self.versions = versions_open(layout, tally);
	self.ledger = writer_open(self.timeline->ledger->relid, self.timeline->ledger->columns, NULL);
	self.rows_imply_events =
		layout->sequence_count == 1 && !keyed_writer_may_alter_rows(self.versions->writer);
	self.first = layout_slot(layout);
	self.newest = layout_slot(layout);
	self.previous.event = layout_slot(layout);
	self.current.event = layout_slot(layout);
	self.context = AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);

	previous = MemoryContextSwitchTo(self.context);
	while (queue->next != NULL)
	{
		begin_segment(&self);
		while (continue_segment(&self))
			MemoryContextReset(self.context);
		versions_flush(self.versions);
	}
	MemoryContextSwitchTo(previous);

	writer_close(self.ledger);
	timeline_close(self.timeline);
	versions_close(self.versions);
}
