/*
 * A batch of events in the order of key, sequence and arrival.
 *
 * In that order each key is dealt with once, and its index is probed from one end to the other.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "cdc/null_keys.h"
#include "cdc/queue.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/sorter.h"

/*
 * Create a queue.  Without by_sequence, each key's events stay in order of arrival, which only a
 * target without history can take.
 */
EventQueue *
queue_create(const Layout *layout, bool by_sequence)
{
	EventQueue *queue = palloc0(sizeof(EventQueue));
	TupleDesc desc = columns_add_int64(layout->desc, 1);
	List *order =
		by_sequence ? layout_key_and_sequence(layout) : row_first_columns(layout->key_count);

	queue->layout = layout;
	queue->sort = sorter_begin(desc, lappend_int(order, desc->natts - 1));
	queue->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	queue->output = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	return queue;
}

void
queue_put(EventQueue *queue, TupleTableSlot *event)
{
	int count = queue->layout->desc->natts;

	row_store(queue->input, event, count);
	Assert(event_has_sequence(queue->layout, queue->input));
	if (layout_key_has_null(queue->layout, queue->input))
	{
		EventKind kind = event_kind(queue->layout, queue->input);

		queue->has_null_events = true;
		queue->has_null_rows |= kind_is_upsert(kind) || kind == EVENT_RETURN;
	}
	queue->input->tts_values[count] = Int64GetDatum(queue->count++);
	queue->input->tts_isnull[count] = false;
	tuplesort_puttupleslot(queue->sort, queue->input);
}

/* Put an EVENT_VISIT at this sequence for each row of a table.  is_wanted may be NULL for all. */
void
queue_put_visits(EventQueue *queue, const Target *target, const Datum *sequence,
				 bool (*is_wanted)(TupleTableSlot *row, void *arg), void *arg)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	Finder *finder = finder_open(target, true);
	MemoryContext previous = MemoryContextSwitchTo(row_context);

	while (finder_next(finder))
	{
		if (is_wanted == NULL || is_wanted(finder->row, arg))
			queue_put(queue, layout_draft_bare(queue->layout, finder->row, sequence, EVENT_VISIT));
		MemoryContextReset(row_context);
	}
	MemoryContextSwitchTo(previous);
	finder_close(finder);
	MemoryContextDelete(row_context);
}

/* Make the target and its ledger fit for the queue's keys.  Neither may be open. */
void
queue_admit_keys(const EventQueue *queue)
{
	if (queue->has_null_rows)
		null_keys_admit_rows(queue->layout);
	if (queue->has_null_events)
		null_keys_admit_events(queue->layout);
}

/* Go to the first event.  No more may be put. */
void
queue_sort(EventQueue *queue)
{
	tuplesort_performsort(queue->sort);
	queue_advance(queue);
}

void
queue_advance(EventQueue *queue)
{
	CHECK_FOR_INTERRUPTS();
	queue->next = NULL;
	if (tuplesort_gettupleslot(queue->sort, true, false, queue->output, NULL))
	{
		slot_getallattrs(queue->output);
		queue->next = queue->output;
	}
}

void
queue_free(EventQueue *queue)
{
	ExecDropSingleTupleTableSlot(queue->output);
	tuplesort_end(queue->sort);
}
