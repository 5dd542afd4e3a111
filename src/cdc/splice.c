/*
 * Adding to a history the replayed rows whose keys have been deleted since.
 *
 * If the sequence is a column of the rows, a delete takes the sequence of the last row before it.
 * A replayed row with a lower one is a late event like any other.  One with a higher sequence was
 * really the last, so the delete is undone and made again after it.  A delete that found no row is
 * just made.
 *
 * That is possible only if the history has no other event in the way, as it has when a key comes
 * back with a lower sequence.  So the rows are judged once the rest of the batch has been written.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "cdc/history.h"
#include "cdc/splice.h"
#include "cdc/timeline.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/sorter.h"

struct Splicer
{
	const Layout *layout;
	Deletions *deletions;
	Tuplesortstate *sort; /* events, each followed by its position */
	TupleTableSlot *input;

	Timeline *timeline;
	EventQueue *queue;
	int64 unplaced;

	/* The delete that is being moved. */
	int64 position;
	TupleTableSlot *departure; /* at the highest sequence so far; empty if there is none */
	TupleTableSlot *last;	   /* the stored event that has_room() has found */
};

Splicer *
splicer_begin(const Dataset *dataset, Deletions *deletions)
{
	Splicer *self = palloc(sizeof(Splicer));
	const Layout *layout = layout_create(dataset);
	TupleDesc desc = columns_add_int64(layout->desc, 1);

	*self = (Splicer){
		layout, deletions,
		sorter_begin(desc, lappend_int(row_first_columns(layout->key_count), desc->natts - 1)),
		MakeSingleTupleTableSlot(desc, &TTSOpsVirtual)};
	self->departure = layout_slot(layout);
	self->last = layout_slot(layout);
	return self;
}

/* Collect the event of an obsolete message, for which deletions_find_next() finds a deletion. */
void
splicer_put(Splicer *self, TupleTableSlot *event, int64 position)
{
	int count = self->layout->desc->natts;

	row_store(self->input, event, count);
	self->input->tts_values[count] = Int64GetDatum(position);
	self->input->tts_isnull[count] = false;
	tuplesort_puttupleslot(self->sort, self->input);
}

/*
 * Can the deletion move up to just after the new event?  It can if it is the last stored event up
 * to that sequence.  If it found no row, any earlier delete, or no event at all, will do instead.
 *
 * Splicer.last is left with the stored event that was found.
 */
static bool
has_room(Splicer *self, TupleTableSlot *event, const Deletion *deletion)
{
	const Layout *layout = self->layout;
	const Datum *sequence = event_sequence(layout, event);
	Timeline *timeline = self->timeline;
	TupleTableSlot *last = ExecClearTuple(self->last);

	timeline_find_last(timeline, event, sequence);
	if (timeline->event != NULL)
		layout_keep(layout, last, timeline->event);
	timeline_seek(timeline, event, sequence);
	while (timeline->event != NULL &&
		   layout_compare(layout, event_sequence(layout, timeline->event), sequence) <= 0)
	{
		layout_keep(layout, last, timeline->event);
		timeline_advance(timeline);
	}

	if (TTS_EMPTY(last))
		return deletion->sequence == NULL;
	if (kind_is_upsert(event_kind(layout, last)))
		return false;
	if (deletion->sequence != NULL)
		return layout_compare(layout, event_sequence(layout, last), deletion->sequence) == 0;
	return layout_compare(layout, event_sequence(layout, last), sequence) < 0;
}

/* Take back the departure that has_room() found, by a tied upsert that gives no column. */
static void
undo_departure(Splicer *self)
{
	const Layout *layout = self->layout;
	TupleTableSlot *event =
		layout_draft_bare(layout, self->last, event_sequence(layout, self->last), EVENT_UPSERT);

	event->tts_values[layout->given_column] =
		given_to_datum(layout, NULL, &event->tts_isnull[layout->given_column]);
	queue_put(self->queue, event);
}

/* Queue the delete that is being moved, if any, at its new sequence. */
static void
end_move(Splicer *self)
{
	if (TTS_EMPTY(self->departure))
		return;
	queue_put(self->queue, self->departure);
	deletions_add(self->deletions, self->departure, self->position,
				  event_sequence(self->layout, self->departure));
	ExecClearTuple(self->departure);
}

static void
take_sorted(TupleTableSlot *event, void *arg)
{
	Splicer *self = arg;
	const Layout *layout = self->layout;
	const Deletion *deletion;
	const Datum *sequence;

	slot_getallattrs(event);
	sequence = event_sequence(layout, event);
	deletion = deletions_find_next(self->deletions, event,
								   DatumGetInt64(event->tts_values[layout->desc->natts]));
	Assert(deletion != NULL);
	if (!TTS_EMPTY(self->departure) &&
		(!layout_same_key(layout, self->departure, event) || deletion->position != self->position))
		end_move(self);

	if (deletion->sequence == NULL || layout_compare(layout, sequence, deletion->sequence) >= 0)
	{
		if (deletion->is_forgotten || !has_room(self, event, deletion))
		{
			self->unplaced++;
			return;
		}
		if (TTS_EMPTY(self->departure) && deletion->sequence != NULL &&
			kind_is_ended(event_kind(layout, self->last)))
			undo_departure(self);
		if (TTS_EMPTY(self->departure) ||
			layout_compare(layout, sequence, event_sequence(layout, self->departure)) > 0)
			layout_keep(layout, self->departure,
						layout_draft_bare(layout, event, sequence, EVENT_DEPARTURE));
		self->position = deletion->position;
	}
	queue_put(self->queue, event);
}

/*
 * Apply the collected events, and return how many had no place.  Call after applier_end() and
 * before deletions_end().
 */
int64
splicer_end(Splicer *self, Tally *tally)
{
	Cutoffs *truncates = cutoffs_open(self->layout, true);

	target_ensure_index(self->layout->table);
	self->timeline = timeline_open(self->layout, 0);
	self->queue = queue_create(self->layout, true);
	sorter_finish(self->sort, self->input->tts_tupleDescriptor, (RowSink){take_sorted, self});
	end_move(self);
	timeline_close(self->timeline);
	history_apply(self->queue, truncates, tally);
	queue_free(self->queue);
	cutoffs_close(truncates);
	return self->unplaced;
}
