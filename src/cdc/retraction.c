/*
 * Taking events back, and applying others in their place.
 *
 * An event is known by its key and sequence.  A target without history just forgets it; see
 * latest.c.  That has already forgotten the events that it overrode, so the caller repeats those.
 *
 * In a history, a whole event with the same sequence overrides the old one as in any tie.  If none
 * comes, the key is "rewound": its versions and its rows in the ledger are deleted, and its other
 * stored events are applied again.
 *
 * The caller holds the dataset's lock, and takes back all events before it puts any.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "cdc/entries.h"
#include "cdc/history.h"
#include "cdc/latest.h"
#include "cdc/retraction.h"
#include "cdc/timeline.h"
#include "util/compat.h"
#include "util/value.h"

struct Retraction
{
	const Layout *layout;
	EventQueue *queue;
	MemoryContext context; /* for one row or event */

	/* For retraction_take_back_row(); NULL until that is called. */
	Finder *rows;
	EntryTable *entries;
	Timeline *timeline;
};

/* The rewinding of a history's keys. */
typedef struct Rewind
{
	const Layout *layout;
	EventQueue *retracts; /* that no event overrides */
	EventQueue *kept;
	Timeline *timeline;
	Writer *versions;
	Writer *ledger;
	TupleTableSlot *key;
	MemoryContext context;
} Rewind;

Retraction *
retraction_begin(const Dataset *dataset)
{
	Retraction *self = palloc0(sizeof(Retraction));

	self->layout = layout_create(dataset);
	self->queue = queue_create(self->layout, dataset->has_history);
	self->context = AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	target_ensure_index(self->layout->table);
	return self;
}

static void
take_back(const Retraction *self, TupleTableSlot *key, const Datum *sequence)
{
	queue_put(self->queue, layout_draft_bare(self->layout, key, sequence, EVENT_RETRACT));
}

/* Take back the stored event that has this one's key and sequence, if there is any. */
void
retraction_take_back(Retraction *self, TupleTableSlot *event)
{
	take_back(self, event, event_sequence(self->layout, event));
}

/* A delete that ended the version is one of its events, but the start of the next is not. */
static bool
is_of_version(const Layout *layout, const TupleTableSlot *event, const TupleTableSlot *version)
{
	int order;

	if (version_is_current(layout, version))
		return true;
	order =
		layout_compare_moments(layout, event_sequence(layout, event), version_end(layout, version));
	return order < 0 || (order == 0 && kind_is_delete(event_kind(layout, event)));
}

/* Take back all the events behind a row of the target. */
void
retraction_take_back_row(Retraction *self, ItemPointer tid)
{
	const Layout *layout = self->layout;
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));
	TupleTableSlot *row;

	if (self->rows == NULL)
	{
		self->rows = finder_open(layout->table, true);
		if (layout->dataset->has_history)
			self->timeline = timeline_open(layout, 0);
		else
			self->entries = entries_open(layout, 0);
	}
	MemoryContextSwitchTo(self->context);
	finder_fetch(self->rows, tid);
	row = self->rows->row;
	if (self->entries != NULL)
	{
		foreach_ptr(Entry, entry, entries_read(self->entries, row, row))
			take_back(self, row, entry->sequence);
	}
	else
	{
		Timeline *timeline = self->timeline;

		for (timeline_seek(timeline, row, event_sequence(layout, row));
			 timeline->event != NULL && is_of_version(layout, timeline->event, row);
			 timeline_advance(timeline))
			take_back(self, row, event_sequence(layout, timeline->event));
	}
	MemoryContextSwitchTo(previous);
	MemoryContextReset(self->context);
}

void
retraction_put(Retraction *self, TupleTableSlot *event)
{
	queue_put(self->queue, event);
}

static bool
is_at_same_point(const Layout *layout, const TupleTableSlot *a, const TupleTableSlot *b)
{
	return layout_same_key(layout, a, b) &&
		   layout_compare(layout, event_sequence(layout, a), event_sequence(layout, b)) == 0;
}

/*
 * Sort a history's queue out into events and the retracts that call for a rewind.  Returns how many
 * retracts have no event at all in their place.
 */
static int64
split_queue(const Retraction *self, Tuplestorestate *events, EventQueue *retracts)
{
	const Layout *layout = self->layout;
	EventQueue *queue = self->queue;
	TupleTableSlot *point = layout_slot(layout);
	int64 unreplaced = 0;

	for (queue_sort(queue); queue->next != NULL;)
	{
		bool is_retracted = event_kind(layout, queue->next) == EVENT_RETRACT;
		bool is_replaced = false;
		bool is_overridden = false;

		layout_keep(layout, point, queue->next);
		for (; queue->next != NULL && is_at_same_point(layout, queue->next, point);
			 queue_advance(queue))
		{
			if (event_kind(layout, queue->next) == EVENT_RETRACT)
				continue;
			is_replaced = true;
			is_overridden |= !event_is_partial(layout, queue->next);
			tuplestore_puttupleslot(events, queue->next);
		}
		if (is_retracted && !is_overridden)
			queue_put(retracts, point);
		unreplaced += is_retracted && !is_replaced;
	}
	return unreplaced;
}

/* Queue a stored event as the events that it was made of. */
static void
keep_event(const Rewind *self, TupleTableSlot *stored)
{
	const Layout *layout = self->layout;
	EventKind kind = event_kind(layout, stored);
	TupleTableSlot *event = layout_draft(layout, stored, layout->desc->natts);

	if (kind_is_upsert(kind) || kind_is_ended(kind))
		event_set_kind(layout, event, EVENT_UPSERT);
	queue_put(self->kept, event);
	if (kind_is_ended(kind))
		queue_put(self->kept, layout_draft_bare(layout, stored, event_sequence(layout, stored),
												EVENT_DEPARTURE));
}

/* Pass the key's retracts up to a stored event, and return whether one of them is for it. */
static bool
is_retracted(const Rewind *self, const TupleTableSlot *stored)
{
	const Layout *layout = self->layout;
	int order = 1;

	while (queue_next_of_key(self->retracts, self->key) != NULL &&
		   (order = layout_compare(layout, event_sequence(layout, self->retracts->next),
								   event_sequence(layout, stored))) < 0)
		queue_advance(self->retracts);
	return order == 0;
}

static void
rewind_key(const Rewind *self)
{
	const Layout *layout = self->layout;
	Timeline *timeline = self->timeline;

	layout_keep(layout, self->key, self->retracts->next);
	for (timeline_seek_first(timeline, self->key); timeline->event != NULL;
		 timeline_advance(timeline))
	{
		/* A tombstone's range ends at the next stored event, which would go too. */
		if (kind_is_purged(event_kind(layout, timeline->event)))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot take back an event of %s whose key has purged versions",
						   layout->dataset->name),
					errdetail("The key is %s.", row_describe(self->key, layout->key_count)),
					errhint("Leave the key out of the condition, and purge the wrong version."));
		if (!is_retracted(self, timeline->event))
			keep_event(self, timeline->event);
		if (timeline->version_tid != NULL)
			writer_delete(self->versions, timeline->version_tid);
		if (timeline->entry_tid != NULL)
			writer_delete(self->ledger, timeline->entry_tid);
		MemoryContextReset(self->context);
	}
	while (queue_next_of_key(self->retracts, self->key) != NULL)
		queue_advance(self->retracts);
}

static void
put_event(TupleTableSlot *event, void *queue)
{
	queue_put(queue, event);
}

static int64
apply_to_history(const Retraction *self, Cutoffs *truncates, Tally *tally)
{
	const Layout *layout = self->layout;
	Tuplestorestate *events = tuplestore_begin_heap(false, false, work_mem);
	Rewind rewind = {layout, queue_create(layout, true), queue_create(layout, true),
					 .key = layout_slot(layout), .context = self->context};
	int64 unreplaced = split_queue(self, events, rewind.retracts);
	MemoryContext previous;

	queue_sort(rewind.retracts);
	rewind.timeline = timeline_open(layout, 0);
	rewind.versions = writer_open(layout->table->relid, NIL, tally);
	rewind.ledger = writer_open(rewind.timeline->ledger->relid, NIL, NULL);
	previous = MemoryContextSwitchTo(self->context);
	while (rewind.retracts->next != NULL)
		rewind_key(&rewind);
	MemoryContextSwitchTo(previous);
	writer_close(rewind.ledger);
	writer_close(rewind.versions);
	timeline_close(rewind.timeline);
	queue_free(rewind.retracts);

	/* The new events come after the stored ones, and so win ties. */
	(void) sink_drain(events, layout->desc, (RowSink){put_event, rewind.kept});
	tuplestore_end(events);
	history_apply(rewind.kept, truncates, tally);
	queue_free(rewind.kept);
	return unreplaced;
}

/*
 * Write the outcome, as the dataset's owner.  Returns how many events of a history, or else how
 * many keys, have had something taken back that nothing has replaced.
 */
int64
retraction_end(Retraction *self, Tally *tally)
{
	Cutoffs *truncates = cutoffs_open(self->layout, self->layout->dataset->has_history);
	int64 unreplaced;

	finder_close(self->rows);
	if (self->entries != NULL)
		entries_close(self->entries);
	if (self->timeline != NULL)
		timeline_close(self->timeline);
	if (self->layout->dataset->has_history)
		unreplaced = apply_to_history(self, truncates, tally);
	else
	{
		latest_apply(self->queue, truncates, tally);
		unreplaced = self->queue->unreplaced;
	}
	cutoffs_close(truncates);
	queue_free(self->queue);
	return unreplaced;
}
