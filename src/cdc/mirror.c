/*
 * Turning the changes of a stream that knows its own order into events.
 *
 * The source gives the key of each row that leaves it, the old row of an update included, and each
 * row that arrives.  These are sorted by key and by their place in the stream.  A departure becomes
 * a delete, unless a row of the same transaction takes the key over.
 *
 * That is right only while one row at a time holds a key.  If a row arrives at a key that is held,
 * or it is not known whether a row that left was the holder, the key is "in doubt".  The caller
 * then reads the source's present rows in another pass, which settles those keys, or fails if two
 * rows do share one.  So a duplicate that came and went between refreshes does no harm.
 *
 * If the sequence is not the stream's, rows may share a key, and the one with the highest sequence
 * wins as for any other events.  So it is with Kafka's messages, whose keys are never in doubt. The
 * position of a message takes the place of the time of a transaction.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "cdc/mirror.h"
#include "cdc/standing.h"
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
typedef struct KeyState
{
	bool is_looked_up; /* is_present takes the target into account */
	bool is_present;
	bool is_held; /* a row that arrived in this pass has it */
	bool is_visited;
	bool is_purged;
	bool is_in_doubt;
	bool is_contested; /* a row arrived while another, which may be of another table, had it */
	bool has_newest;   /* Mirror.newest has the highest sequence so far */
	int rivals; /* rows that arrived while another had it, and that no departure has made up for */
	int truncates;				 /* how many have been passed */
	const ChangePlace *truncate; /* one by key that an arrival may yet cancel; or NULL */
} KeyState;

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

	StandingScan *standings;
	KeyState state;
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

/* The event need have only its key, unless the step is MIRROR_EVENT. */
void
mirror_put(Mirror *self, TupleTableSlot *event, ChangePlace place, MirrorStep step)
{
	int count = self->layout->desc->natts;
	Datum *extra = self->input->tts_values + count;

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
 * Events go to the queue, and truncates may go to the cutoffs.  PASS_CHANGES adds the keys in doubt
 * to the tuplestore, if there is one, and PASS_CHECK settles those.
 */
Mirror *
mirror_begin(EventQueue *queue, Cutoffs *truncates, const MirrorRules *rules, MirrorPass pass,
			 Tuplestorestate *doubts)
{
	const Layout *layout = queue->layout;
	Mirror *self = palloc(sizeof(Mirror));
	TupleDesc desc = columns_extend(layout->desc, SORT_COLUMNS);
	List *order = row_first_columns(layout->key_count);

	*self = (Mirror){layout, queue, truncates, rules, mirror_has_stream_order(rules), pass, doubts};
	for (int i = layout->desc->natts; i < desc->natts; i++)
	{
		TupleDescInitEntry(desc, i + 1, NULL, INT8OID, -1, 0);
		order = lappend_int(order, i);
	}
	self->sort = sorter_begin(desc, order);
	self->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->leaving = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->key = layout_slot(layout);
	self->newest = layout_slot(layout);
	if (pass == PASS_CHECK)
		(void) sink_drain(doubts, layout->desc, (RowSink){put_visit, self});
	return self;
}

static void
visit_present_keys(Mirror *self)
{
	const Layout *layout = self->layout;
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	Finder *finder = finder_open(layout->table, true);

	while (finder_next(finder))
	{
		if (!layout->dataset->has_history || finder->row->tts_isnull[layout->width + 1])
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

/* With a sequence of the row's own, a delete has that of the version which it ends. */
static EventKind
departure_kind(const Mirror *self)
{
	if (self->layout->dataset->has_history && !self->has_stream_order)
		return EVENT_DEPARTURE;
	return EVENT_DELETE;
}

/* A draft of a delete at this place.  It takes the other parts of its sequence from the newest. */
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

/* Every row has left. */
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

static void
note_sequence(Mirror *self, const Datum *sequence)
{
	if (is_before_newest(self, sequence))
		return;
	layout_keep(self->layout, self->newest,
				layout_draft_bare(self->layout, self->key, sequence, EVENT_VISIT));
	self->state.has_newest = true;
}

/* Has the target a row for the key, given the events so far?  Most updates never need to know. */
static bool
is_present(Mirror *self)
{
	if (!self->state.is_looked_up)
	{
		Standing standing = standing_of_key(self->standings, self->key);

		self->state.is_looked_up = true;
		self->state.is_present = standing.is_present;
		self->state.is_purged = standing.is_purged;
		if (standing.sequence != NULL)
			note_sequence(self, standing.sequence);
	}
	return self->state.is_present;
}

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

/* Delete the key, whatever sequence it has. */
static void
remove_key(Mirror *self, ChangePlace place)
{
	if (self->rules->deletions != NULL)
		deletions_add(self->rules->deletions, self->key, place.time,
					  is_present(self) ? event_sequence(self->layout, self->newest) : NULL);
	if (self->has_stream_order || self->state.has_newest)
		queue_event(self, draft_delete(self, self->key, place));
}

/* A message that gives no row to this flow may give one to another, with the same sequence. */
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

/* Nothing has taken over the key from the row that is leaving. */
static void
confirm_departure(Mirror *self)
{
	const Layout *layout = self->layout;
	TupleTableSlot *leaving = self->leaving;
	bool is_purged;

	if (TTS_EMPTY(leaving))
		return;
	is_purged = self->rules->may_have_twins && !is_present(self) && self->state.is_purged;
	if (self->state.rivals > 0)
		self->state.rivals--;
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
	self->state.is_in_doubt |= (self->state.is_contested || self->rules->may_have_twins) &&
							   !is_purged && !is_present(self);
	self->state.is_held = false;
	ExecClearTuple(leaving);
}

/* The key's row has not come back in the transaction that truncated it. */
static void
confirm_truncate(Mirror *self)
{
	if (self->state.truncate != NULL)
		remove_key(self, *self->state.truncate);
	self->state.truncate = NULL;
}

/* Apply the truncates up to this time. */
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

/* A row arrives that has not taken the key over from another. */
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
		self->state.rivals++;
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
 * A row that the source has again is not a late event, even if its sequence has started over.  A
 * history has no place for such a version.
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
	event->tts_values[layout->kind_column] = CharGetDatum(EVENT_RETURN);
}

/* A row that moves between flows that run one by one may arrive a moment before it left the other.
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

/* Is the key one that PASS_CHECK is to settle?  Only a change brings back one that was purged. */
static bool
is_to_settle(Mirror *self)
{
	return self->state.is_visited ||
		   (self->doubts_all && !is_present(self) && !self->state.is_purged);
}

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

static void
end_key(Mirror *self)
{
	if (TTS_EMPTY(self->key))
		return;
	confirm_departure(self);
	pass_truncates(self, DT_NOEND);
	confirm_truncate(self);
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
	self->state = (KeyState){0};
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

/* Queue the events.  For PASS_CHECK, the place is one after all that have been put. */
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
	self->standings = standing_begin(self->layout, self->count, needs_last_events);
	sorter_finish(self->sort, self->input->tts_tupleDescriptor, (RowSink){take_sorted, self});
	end_key(self);
	standing_end(self->standings);
}
