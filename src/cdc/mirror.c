/*
 * Turning the changes of a stream that knows its own order into events.
 *
 * A "mirror" keeps a target equal to its source.  The source reports a "departure" with the key of
 * each row that leaves it, the old row of an update included, and an "arrival" for each new row.
 * These are sorted by key and by their place in the stream.  A departure becomes a delete, unless
 * an arrival in the same transaction takes the key over.
 *
 * That is right only while one row at a time has a key.  If a row arrives at a key that is taken,
 * or it is not known whether a departing row had the key, the key is "in doubt".  The caller then
 * reads the source's present rows in another pass, which settles those keys, or fails if two rows
 * do share one.  So a duplicate that came and went between refreshes does no harm.
 *
 * "Stream order" means that the target's sequence is the place in the stream.  Without it, rows may
 * share a key, and the highest sequence wins as for any other events.  The same holds for Kafka's
 * messages, whose keys are never in doubt.  A message's position serves as its transaction's time.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "cdc/key_lookup.h"
#include "cdc/mirror.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/sorter.h"
#include "util/value.h"

/* A sorted change has these columns after those of an event. */
enum
{
	SORT_TIME,
	SORT_POSITION,
	SORT_STEP,
	SORT_ARRIVAL,
	SORT_COLUMNS
};

/* What is known of the key being worked on. */
typedef struct MirrorKey
{
	bool is_looked_up; /* is_present takes the target into account */
	bool is_present;   /* the target has a row for it, given the events so far */
	bool is_held;	   /* a row that arrived in this pass has it */
	bool is_visited;   /* it has had a MIRROR_VISIT */
	bool is_purged;
	bool is_in_doubt;
	bool is_contested; /* a row arrived while another, which may be of another table, had it */
	bool has_newest;   /* Mirror.newest has the highest sequence so far */
	int duplicates;	   /* arrivals while it was taken, less the departures since */
	int truncates;	   /* how many of Mirror.truncates it has passed */
	const ChangePlace *truncate; /* a truncate that an arrival may yet cancel, or NULL */
} MirrorKey;

struct Mirror
{
	const Layout *layout;
	EventQueue *queue;
	Cutoffs *cutoffs;
	const MirrorRules *rules;
	bool has_stream_order;
	MirrorPass pass;
	Tuplestorestate *doubts;
	bool doubts_all;
	ChangePlace end;

	Tuplesortstate *sort;
	TupleTableSlot *input;
	int64 count;
	List *truncates; /* of ChangePlace */

	KeyLookup *lookup;
	MirrorKey state;
	TupleTableSlot *key;
	TupleTableSlot *newest;
	TupleTableSlot *leaving; /* a departure that an arrival may yet cancel; or empty */
};

static const ChangePlace BEFORE_ALL = {DT_NOBEGIN, 0};

/* Does the sequence consist of the time and the position alone? */
bool
mirror_has_stream_order(const MirrorRules *rules)
{
	return !list_member_int(rules->parts, PART_OTHER);
}

static int64
sorted_field(const Mirror *self, const TupleTableSlot *change, int field)
{
	return DatumGetInt64(change->tts_values[self->layout->desc->natts + field]);
}

static ChangePlace
place_of(const Mirror *self, const TupleTableSlot *change)
{
	return (ChangePlace){sorted_field(self, change, SORT_TIME),
						 sorted_field(self, change, SORT_POSITION)};
}

/* Add a change to the sort.  The event needs only its key, unless the step is MIRROR_EVENT. */
void
mirror_put(Mirror *self, TupleTableSlot *event, ChangePlace place, MirrorStep step)
{
	int count = self->layout->desc->natts;
	Datum *extra = self->input->tts_values + count;

	Assert(step != MIRROR_EVENT || event_has_sequence(self->layout, event));
	row_store(self->input, event, count);
	extra[SORT_TIME] = Int64GetDatum(place.time);
	extra[SORT_POSITION] = Int64GetDatum(place.position);
	extra[SORT_STEP] = Int64GetDatum(step);
	extra[SORT_ARRIVAL] = Int64GetDatum(self->count++);
	memset(self->input->tts_isnull + count, false, sizeof(bool) * SORT_COLUMNS);
	tuplesort_puttupleslot(self->sort, self->input);
}

static void
put_visit(TupleTableSlot *key, void *arg)
{
	Mirror *self = arg;

	mirror_put(self, layout_draft(self->layout, key, self->layout->key_count), BEFORE_ALL,
			   MIRROR_VISIT);
}

/*
 * Begin a pass.  Its events go to the queue, and its truncates may go to the cutoffs.  PASS_CHANGES
 * adds the keys in doubt to the tuplestore, if there is one, and PASS_CHECK settles those.
 */
Mirror *
mirror_begin(EventQueue *queue, Cutoffs *truncates, const MirrorRules *rules, MirrorPass pass,
			 Tuplestorestate *doubts)
{
	const Layout *layout = queue->layout;
	Mirror *self = palloc(sizeof(Mirror));
	TupleDesc desc = columns_add_int64(layout->desc, SORT_COLUMNS);
	List *order = row_first_columns(layout->key_count);

	*self = (Mirror){layout, queue, truncates, rules, mirror_has_stream_order(rules), pass, doubts};
	for (int i = layout->desc->natts; i < desc->natts; i++)
		order = lappend_int(order, i);
	self->sort = sorter_begin(desc, order);
	self->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->leaving = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->key = layout_slot(layout);
	self->newest = layout_slot(layout);
	if (pass == PASS_CHECK)
		(void) sink_drain(doubts, layout->desc, (RowSink){put_visit, self});
	return self;
}

/* Put a MIRROR_VISIT for each key that has a current row in the target. */
static void
visit_present_keys(Mirror *self)
{
	const Layout *layout = self->layout;
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	Finder *finder = finder_open(layout->table, true);

	while (finder_next(finder))
	{
		if (!layout->dataset->has_history || version_is_current(layout, finder->row))
			sink_put((RowSink){put_visit, self}, row_context, finder->row);
	}
	finder_close(finder);
	MemoryContextDelete(row_context);
}

/* Have PASS_CHECK settle every key of the target, and those that it lacks. */
void
mirror_doubt_all(Mirror *self)
{
	Assert(self->pass == PASS_CHECK);
	self->doubts_all = true;
	visit_present_keys(self);
}

/*
 * Return the kind of event for a departure.  Without stream order it ties with the upsert of the
 * row that leaves, and in a history it must end that version rather than replace it.
 */
static EventKind
departure_kind(const Mirror *self)
{
	if (self->layout->dataset->has_history && !self->has_stream_order)
		return EVENT_DEPARTURE;
	return EVENT_DELETE;
}

/* Draft a delete at this place.  Other parts of its sequence come from the key's newest event. */
static TupleTableSlot *
draft_delete(const Mirror *self, TupleTableSlot *key, ChangePlace place)
{
	const Layout *layout = self->layout;
	Datum sequence[INDEX_MAX_KEYS];

	foreach_int(part, self->rules->parts)
	{
		int i = foreach_current_index(part);

		if (part == PART_OTHER)
			sequence[i] = event_sequence(layout, self->newest)[i];
		else
			sequence[i] = Int64GetDatum(part == PART_TIME ? place.time : place.position);
	}
	return layout_draft_bare(layout, key, sequence, departure_kind(self));
}

/* Note that every row has left the source at this place. */
void
mirror_truncate(Mirror *self, ChangePlace place)
{
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));

	self->truncates = lappend(self->truncates, palloc(sizeof(ChangePlace)));
	*(ChangePlace *) llast(self->truncates) = place;
	MemoryContextSwitchTo(previous);
	if (!self->rules->truncates_by_key)
	{
		TupleTableSlot *no_key = ExecStoreAllNullTuple(self->input);

		cutoffs_add(self->cutoffs, event_sequence(self->layout, draft_delete(self, no_key, place)));
	}
}

static bool
is_before_newest(const Mirror *self, const Datum *sequence)
{
	return self->state.has_newest &&
		   layout_compare(self->layout, sequence, event_sequence(self->layout, self->newest)) < 0;
}

/* Raise Mirror.newest to this sequence, unless it is higher already. */
static void
note_sequence(Mirror *self, const Datum *sequence)
{
	if (is_before_newest(self, sequence))
		return;
	layout_keep(self->layout, self->newest,
				layout_draft_bare(self->layout, self->key, sequence, EVENT_VISIT));
	self->state.has_newest = true;
}

/*
 * Does the target have a row for the key, given the events so far?  The lookup is made on first
 * use, since most updates never need it.
 */
static bool
is_present(Mirror *self)
{
	if (!self->state.is_looked_up)
	{
		KeyStatus status = key_lookup_status(self->lookup, self->key);

		self->state.is_looked_up = true;
		self->state.is_present = status.is_present;
		self->state.is_purged = status.is_purged;
		if (status.sequence != NULL)
			note_sequence(self, status.sequence);
	}
	return self->state.is_present;
}

/* Queue an event for the current key, and update the key's state to match. */
static void
queue_event(Mirror *self, TupleTableSlot *event)
{
	const Layout *layout = self->layout;
	const Datum *sequence = event_sequence(layout, event);
	bool is_late = is_before_newest(self, sequence);

	queue_put(self->queue, event);
	if (!is_late || event_kind(layout, event) == EVENT_RETURN)
		self->state.is_present = !kind_is_delete(event_kind(layout, event));
	self->state.is_looked_up = true;
	self->state.is_purged &= !self->state.is_present;

	/* Two tables number their changes apart, so their positions can contradict their times. */
	self->state.is_in_doubt |= is_late && self->has_stream_order && !self->rules->is_shared;
	if (event_kind(layout, event) == EVENT_RETURN)
		self->state.has_newest = false;
	note_sequence(self, sequence);
}

/* Delete the key at a sequence that is not lower than its row's, for a departure that has none. */
static void
remove_key(Mirror *self, ChangePlace place)
{
	if (self->rules->deletions != NULL)
		deletions_add(self->rules->deletions, self->key, place.time,
					  is_present(self) ? event_sequence(self->layout, self->newest) : NULL);
	if (self->has_stream_order || self->state.has_newest)
		queue_event(self, draft_delete(self, self->key, place));
}

/*
 * Return the kind of event for the pending departure.  A message that gives no row to this flow may
 * give one to another with the same sequence, so its delete must lose ties.
 */
static EventKind
leaving_kind(const Mirror *self)
{
	if (sorted_field(self, self->leaving, SORT_STEP) == MIRROR_UNSELECTED &&
		(self->has_stream_order || self->rules->is_shared))
		return EVENT_UNSELECTED;
	return departure_kind(self);
}

/* Delete the key at the sequence of the row that is leaving. */
static void
queue_departure(Mirror *self)
{
	const Layout *layout = self->layout;
	const Datum *sequence = event_sequence(layout, self->leaving);

	if (self->rules->deletions != NULL)
		deletions_add(self->rules->deletions, self->key, place_of(self, self->leaving).time,
					  sequence);
	queue_event(self, layout_draft_bare(layout, self->leaving, sequence, leaving_kind(self)));
}

/* A purged key that leaves one table stays purged, so that another table cannot bring it back. */
static void
renew_purge(Mirror *self)
{
	const Layout *layout = self->layout;
	const Datum *sequence = event_sequence(layout, self->leaving);

	if (!event_has_sequence(layout, self->leaving) || is_before_newest(self, sequence))
		return;
	queue_put(self->queue, layout_draft_bare(layout, self->leaving, sequence, EVENT_PURGED));
	note_sequence(self, sequence);
}

/* Act on the pending departure, if there is one, now that no arrival can cancel it. */
static void
confirm_departure(Mirror *self)
{
	const Layout *layout = self->layout;
	TupleTableSlot *leaving = self->leaving;
	bool is_purged;

	if (TTS_EMPTY(leaving))
		return;
	is_purged = self->rules->may_be_in_other_table && !is_present(self) && self->state.is_purged;

	/* If the key had several rows, it is in doubt already, and one of them still has it. */
	if (self->state.duplicates > 0)
		self->state.duplicates--;
	else if (is_purged)
		renew_purge(self);
	else if (sorted_field(self, leaving, SORT_STEP) == MIRROR_MAY_LEAVE)
		self->state.is_in_doubt |= is_present(self);
	else if (!event_has_sequence(layout, leaving) ||
			 (self->rules->has_unique_keys &&
			  is_before_newest(self, event_sequence(layout, leaving))))
		remove_key(self, place_of(self, leaving));
	else
		queue_departure(self);

	/* If the key moved between tables, the delete of its old row may have taken the new one. */
	self->state.is_in_doubt |= (self->state.is_contested || self->rules->may_be_in_other_table) &&
							   !is_purged && !is_present(self);
	self->state.is_held = false;
	ExecClearTuple(leaving);
}

/* Delete the key for the pending truncate, if any: its transaction did not bring the row back. */
static void
confirm_truncate(Mirror *self)
{
	if (self->state.truncate != NULL)
		remove_key(self, *self->state.truncate);
	self->state.truncate = NULL;
}

/* Apply to the current key the truncates up to this time that it has not passed yet. */
static void
pass_truncates(Mirror *self, TimestampTz time)
{
	for (; self->state.truncates < list_length(self->truncates); self->state.truncates++)
	{
		const ChangePlace *truncate = list_nth(self->truncates, self->state.truncates);

		if (truncate->time > time)
			return;
		confirm_departure(self);
		confirm_truncate(self);
		if (self->rules->truncates_by_key && (is_present(self) || self->state.is_held))
			self->state.truncate = truncate;
		if (!self->has_stream_order)
			confirm_truncate(self);
		self->state.is_looked_up = true;
		self->state.is_present = self->state.is_held = false;
	}
}

static void
refuse_duplicate(const Mirror *self)
{
	const Layout *layout = self->layout;

	ereport(
		ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
		errmsg("the keys of %s are not unique in its source", layout->dataset->name),
		errdetail("More than one row has the key %s.", row_describe(self->key, layout->key_count)),
		errhint("Correct the rows, or choose keys that are unique. To keep the latest of the "
				"rows that share a key, give one of their columns as sequence_by."));
}

/*
 * Check whether an arrival that cancels no departure gives the key a second row.  Depending on the
 * rules and the pass, that is allowed, puts the key in doubt, or is an error.
 */
static void
check_arrival(Mirror *self)
{
	const MirrorRules *rules = self->rules;

	if (!rules->has_departures)
		return;
	if (!self->has_stream_order || rules->may_share_keys)
		self->state.is_contested |=
			rules->has_several_tables && self->pass == PASS_CHANGES && is_present(self);
	else if (self->pass != PASS_CHANGES)
	{
		if (self->state.is_held)
			refuse_duplicate(self);
	}
	else if (self->state.is_held || (!rules->is_shared && is_present(self)))
	{
		self->state.is_in_doubt = true;
		self->state.duplicates++;
	}
	else if (rules->is_shared && rules->owns_keys && is_present(self))
		ereport(
			ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
			errmsg("a new row for %s has a key that another flow has given",
				   self->layout->dataset->name),
			errdetail("The key is %s.", row_describe(self->key, self->layout->key_count)),
			errhint("If rows move between the sources, read them in one flow, with UNION ALL."));
}

/*
 * Make an upsert an EVENT_RETURN if it brings back a deleted key with a lower sequence.  The source
 * has the row again, so it must not be dropped as late.  A history has no place for such a version.
 */
static void
note_return(Mirror *self, TupleTableSlot *event)
{
	const Layout *layout = self->layout;
	const MirrorRules *rules = self->rules;

	if (self->has_stream_order || !rules->has_departures || rules->has_own_deletes ||
		rules->is_shared || event_kind(layout, event) != EVENT_UPSERT || is_present(self) ||
		!is_before_newest(self, event_sequence(layout, event)))
		return;
	if (layout->dataset->has_history)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("a row for %s has a lower sequence than a deleted row with its key",
					   layout->dataset->name),
				errdetail("The key is %s.", row_describe(self->key, layout->key_count)),
				errhint("Define it with sequence_by => '' and reset => true, to keep versions in "
						"the order of the changes."));
	event_set_kind(layout, event, EVENT_RETURN);
}

/*
 * Raise an arrival's sequence to that of the key's delete by another flow.  A row that moves
 * between the sources of two flows may arrive in one just before it leaves the other.
 */
static void
follow_departure(Mirror *self, TupleTableSlot *event)
{
	const Layout *layout = self->layout;

	if (self->rules->is_shared && self->rules->owns_keys && self->has_stream_order &&
		!is_present(self) && is_before_newest(self, event_sequence(layout, event)))
		memcpy(event->tts_values + layout->width, event_sequence(layout, self->newest),
			   sizeof(Datum) * layout->sequence_count);
}

/* Is PASS_CHECK to write this key?  Only a change brings back a key that was purged. */
static bool
is_to_settle(Mirror *self)
{
	return self->state.is_visited ||
		   (self->doubts_all && !is_present(self) && !self->state.is_purged);
}

/* Process an arrival, which cancels any pending departure or truncate of the key. */
static void
take_arrival(Mirror *self, TupleTableSlot *event, MirrorStep step)
{
	bool is_delete = step == MIRROR_EVENT && event_kind(self->layout, event) == EVENT_DELETE;

	if (TTS_EMPTY(self->leaving) && !is_delete)
		check_arrival(self);
	ExecClearTuple(self->leaving);
	self->state.truncate = NULL;
	if (is_delete && self->pass == PASS_CHECK)
		return;
	self->state.is_held = !is_delete;
	if (step == MIRROR_REJECTED || (self->pass == PASS_CHECK && !is_to_settle(self)))
		return;
	note_return(self, event);
	follow_departure(self, event);
	queue_event(self, event);
}

/* Finish the current key, if there is one. */
static void
end_key(Mirror *self)
{
	if (TTS_EMPTY(self->key))
		return;
	confirm_departure(self);
	pass_truncates(self, DT_NOEND);
	confirm_truncate(self);

	/* A key in doubt that none of the source's present rows has is deleted. */
	if (self->pass == PASS_CHECK && self->state.is_visited && !self->state.is_held)
		remove_key(self, self->end);
	else if (self->pass != PASS_CHECK && self->state.is_in_doubt && self->doubts != NULL)
		tuplestore_puttupleslot(self->doubts, self->key);
}

static void
begin_key(Mirror *self, TupleTableSlot *change)
{
	layout_keep(self->layout, self->key,
				layout_draft(self->layout, change, self->layout->key_count));
	self->state = (MirrorKey){0};

	/* Load the key's stored sequence, since only that tells which events are late. */
	if (!self->has_stream_order)
		(void) is_present(self);
}

static void
take_sorted(TupleTableSlot *change, void *arg)
{
	Mirror *self = arg;
	MirrorStep step;
	ChangePlace place;

	slot_getallattrs(change);
	step = (MirrorStep) sorted_field(self, change, SORT_STEP);
	place = place_of(self, change);
	if (TTS_EMPTY(self->key) || !layout_same_key(self->layout, self->key, change))
	{
		end_key(self);
		begin_key(self, change);
	}
	pass_truncates(self, place.time);

	/* Only an arrival in the same transaction can cancel a truncate or a departure. */
	if (self->state.truncate != NULL &&
		(self->state.truncate->time != place.time || step != MIRROR_EVENT))
		confirm_truncate(self);
	if (!TTS_EMPTY(self->leaving) && place_of(self, self->leaving).time != place.time)
		confirm_departure(self);

	switch (step)
	{
		case MIRROR_VISIT:
			self->state.is_visited = true;
			break;
		case MIRROR_LEAVE:
		case MIRROR_MAY_LEAVE:
		case MIRROR_UNSELECTED:
			if (!TTS_EMPTY(self->leaving) && step == MIRROR_MAY_LEAVE)
				break;
			row_store(self->leaving, change, change->tts_tupleDescriptor->natts);
			ExecMaterializeSlot(self->leaving);
			break;
		case MIRROR_REJECTED:
		case MIRROR_EVENT:
			take_arrival(self, change, step);
			break;
	}
}

static int
compare_times(const ListCell *a, const ListCell *b)
{
	return timestamp_cmp_internal(((ChangePlace *) lfirst(a))->time,
								  ((ChangePlace *) lfirst(b))->time);
}

/* Sort the changes, and queue their events.  For PASS_CHECK, end is a place after all of them. */
void
mirror_end(Mirror *self, ChangePlace end)
{
	/* Nothing stored can be later than a change of the only stream. */
	bool needs_last_events = !self->has_stream_order || self->rules->is_shared ||
							 self->rules->has_several_tables || self->pass == PASS_CHECK;

	list_sort(self->truncates, compare_times);
	if (self->truncates != NIL && self->rules->truncates_by_key)
		visit_present_keys(self);
	if (self->count == 0)
	{
		tuplesort_end(self->sort);
		return;
	}
	self->end = end;
	self->lookup = key_lookup_begin(self->layout, self->count, needs_last_events);
	sorter_finish(self->sort, self->input->tts_tupleDescriptor, (RowSink){take_sorted, self});
	end_key(self);
	key_lookup_end(self->lookup);
}
