/*
 * Applying events to a table that keeps each key's versions: SCD type 2.
 *
 * A key's versions follow from all of its events in order.  So we merge the new events with the
 * stored ones, work the versions out again, and write what differs.  That is done in stretches:
 * one begins at a new event, and ends where the past can make no more difference.  The work thus
 * depends on what an event changes, not on the length of the history; and only two events are in
 * memory at a time.
 *
 * A stored event keeps its standing as the start of a version, unless it or the event before it
 * has changed.  So a change to the tracked columns leaves the existing history as it is.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "cdc/history.h"
#include "cdc/timeline.h"
#include "cdc/versions.h"
#include "util/compat.h"

/* All of a key's events at one sequence, as one. */
typedef struct Point
{
	TupleTableSlot *event; /* empty if there is none */
	ItemPointerData tid;   /* valid if the ledger holds it */
	bool is_changed;	   /* it is new, or differs from what is stored in more than its standing */
	bool is_implied;	   /* by its version alone */
	bool is_ended;		   /* it is an upsert, and a departure follows at the same sequence */
} Point;

typedef struct History
{
	const Layout *layout;
	EventQueue *queue;
	Cutoffs *truncates;
	Tally *tally;
	Timeline *timeline;
	Versions *versions;
	Writer *ledger;
	bool rows_imply_events;
	MemoryContext context; /* for one point */

	/* The stretch being worked on. */
	TupleTableSlot *first;	/* its first new event, which gives the key */
	TupleTableSlot *newest; /* the key's last stored event; empty if that is before the first */
	Point previous;
	Point current;
	bool is_open; /* the previous point left a row */
} History;

static void
take_stored(History *self, Point *point)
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

/* Did the timeline's event leave its version current?  A trigger may have kept its own from us. */
static bool
leaves_version_open(const Timeline *timeline)
{
	const Layout *layout = timeline->layout;
	const Datum *period;
	const Datum *moment;

	if (timeline->version == NULL || timeline->event == NULL)
		return false;
	period = event_sequence(layout, timeline->version);
	moment = event_sequence(layout, timeline->event);
	if (event_kind(layout, timeline->event) == EVENT_START)
		return layout_compare_moments(layout, period, moment) == 0;
	return event_kind(layout, timeline->event) == EVENT_UPSERT &&
		   (timeline->version->tts_isnull[layout->width + 1] ||
			layout_compare_moments(layout, period + 1, moment) >= 0);
}

static void
begin_stretch(History *self)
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

	/* Of the versions that start at one moment only the last has a row, so redo all of it. */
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
 * Does a new event fall where versions were purged?  If those were the key's first, so does all
 * that is earlier.  The order tells how the timeline's event stands to it.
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

/* Lay a later arrival with the same sequence over the current point. */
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
	if (kind_is_upsert(event_kind(layout, old)) == kind_is_upsert(event_kind(layout, event)) &&
		bms_is_subset(given, old_given) && row_key_equal(layout->contents, old, merged))
		return;
	merged->tts_values[layout->given_column] = given_to_datum(
		layout, bms_union(given, old_given), &merged->tts_isnull[layout->given_column]);
	layout_keep(layout, old, merged);
	self->current.is_changed = true;
	self->tally->tied++;
}

/* Take apart a stored event that stands for an upsert and a departure.  Returns whether it did. */
static bool
split_ended(History *self)
{
	const Layout *layout = self->layout;
	TupleTableSlot *event = self->current.event;
	EventKind kind = event_kind(layout, event);

	if (!kind_is_ended(kind))
		return false;
	event->tts_values[layout->kind_column] =
		CharGetDatum(kind == EVENT_ENDED_START ? EVENT_START : EVENT_UPSERT);
	return true;
}

/* Make the current point of the timeline's event, of new ones, or of both. */
static void
take_point(History *self, bool has_stored)
{
	const Layout *layout = self->layout;
	Point *point = &self->current;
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
			point->event->tts_values[layout->kind_column] = CharGetDatum(EVENT_DELETE);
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
		else if (event_kind(layout, event) != EVENT_VISIT &&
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

/* End the open version at the first truncate after its last event, up to a sequence or NULL. */
static void
apply_truncate(History *self, const Datum *until)
{
	TupleTableSlot *last = self->previous.event;
	const Datum *truncate =
		self->is_open ? cutoffs_first_after(self->truncates, event_sequence(self->layout, last)) :
						NULL;

	if (truncate == NULL || (until != NULL && layout_compare(self->layout, truncate, until) > 0))
		return;
	versions_end(self->versions, last, truncate);
	self->is_open = false;
}

/* Fill in the columns that the current upsert does not give. */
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

/* What kind the current point is, given the one before. */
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
	return row_key_equal(layout->tracked, self->previous.event, self->current.event) ?
			   EVENT_UPSERT :
			   EVENT_START;
}

static void
record(History *self, Point *point, EventKind kind)
{
	TupleTableSlot *entry = layout_draft(self->layout, point->event, self->layout->desc->natts);

	entry->tts_values[self->layout->kind_column] = CharGetDatum(kind);
	if (tid_is_valid(&point->tid))
		writer_update(self->ledger, &point->tid, entry);
	else
		writer_insert(self->ledger, entry);
}

/* Carry the current point into the ledger and the versions, and make it the previous one. */
static void
pass_point(History *self, EventKind kind, bool differs)
{
	Point point = self->current;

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
	self->current = self->previous;
	self->previous = point;
}

/* Work out the next point.  If that proves the rest to be as stored, and may_stop, return false. */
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
	if (may_stop && (!self->versions->may_differ || (!differs && kind != EVENT_UPSERT)))
		return false;
	pass_point(self, kind, differs);
	return true;
}

/* Returns whether this sequence is at another moment than the previous point. */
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

/* Is the moment of this stored event clear of the next new one, and past all new truncates? */
static bool
is_undisturbed(const History *self, const Datum *sequence, TupleTableSlot *next_new)
{
	const Layout *layout = self->layout;
	const Datum *truncate = self->truncates->last_added;

	return (next_new == NULL ||
			layout_compare_moments(layout, sequence, event_sequence(layout, next_new)) < 0) &&
		   (truncate == NULL || layout_compare_moments(layout, sequence, truncate) > 0);
}

/* Returns false once the stretch has ended. */
static bool
continue_stretch(History *self)
{
	const Layout *layout = self->layout;
	TupleTableSlot *stored = self->timeline->event;
	TupleTableSlot *fresh = queue_next_of_key(self->queue, self->first);
	const Datum *sequence;
	int order;

	if (stored == NULL && fresh == NULL)
	{
		(void) go_to_moment(self, NULL);
		apply_truncate(self, NULL);
		if (self->is_open)
			versions_end(self->versions, self->previous.event, NULL);
		return false;
	}
	order = stored == NULL ? 1 :
			fresh == NULL  ? -1 :
							 layout_compare(layout, event_sequence(layout, stored),
											event_sequence(layout, fresh));
	if (order >= 0 && (event_kind(layout, fresh) == EVENT_VISIT || falls_in_purged(self, order)))
	{
		self->tally->late += event_kind(layout, fresh) != EVENT_VISIT;
		queue_advance(self->queue);
		return true;
	}
	sequence = event_sequence(layout, order <= 0 ? stored : fresh);
	return redo_point(self, order <= 0,
					  go_to_moment(self, sequence) && order < 0 &&
						  is_undisturbed(self, sequence, fresh));
}

static bool
spans_new_truncate(TupleTableSlot *version, void *arg)
{
	const Cutoffs *truncates = arg;
	const Layout *layout = truncates->layout;
	const Datum *start = event_sequence(layout, version);

	return layout_compare_moments(layout, start, truncates->last_added) <= 0 &&
		   (version->tts_isnull[layout->width + 1] ||
			layout_compare_moments(layout, start + 1, truncates->first_added) >= 0);
}

/* The queue is yet to be sorted, and the batch's truncates have been saved. */
void
history_apply(EventQueue *queue, Cutoffs *truncates, Tally *tally)
{
	const Layout *layout = queue->layout;
	History self = {layout, queue, truncates, tally};
	MemoryContext previous;

	if (truncates->first_added != NULL)
		queue_put_visits(queue, layout->table, truncates->first_added, spans_new_truncate,
						 truncates);
	queue_sort(queue);

	self.timeline = timeline_open(layout, queue->count);
	self.versions = versions_open(layout, tally);
	self.ledger = writer_open(self.timeline->ledger->relid, self.timeline->ledger->columns, NULL);
	self.rows_imply_events =
		layout->sequence_count == 1 && !store_may_alter_rows(self.versions->store);
	self.first = layout_slot(layout);
	self.newest = layout_slot(layout);
	self.previous.event = layout_slot(layout);
	self.current.event = layout_slot(layout);
	self.context = AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);

	previous = MemoryContextSwitchTo(self.context);
	while (queue->next != NULL)
	{
		begin_stretch(&self);
		while (continue_stretch(&self))
			MemoryContextReset(self.context);
		versions_flush(self.versions);
	}
	MemoryContextSwitchTo(previous);

	writer_close(self.ledger);
	timeline_close(self.timeline);
	versions_close(self.versions);
}
