/*
 * The delta of a WINDOW step.
 *
 * Changes are taken in the step's order.  Around each we read a slice of its partition: the rows
 * that it affects, and on both sides those that are needed to compute them.  Further changes that
 * fall within the slice join it.  The slice is computed, and what differs is written.
 *
 * Each slice leaves the state right for the changes taken so far, and the next one reads that.  The
 * one exception is a running value, whose change may go on to the partition's end.  If the last
 * rows of a slice have not kept their values, a longer slice goes on from there.  A rank stops
 * changing at its cap, so a top-k reads no more than its first rows.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "ivm/step/choice.h"
#include "ivm/step/state.h"
#include "ivm/window/changes.h"
#include "ivm/window/evaluator.h"
#include "ivm/window/fringe.h"
#include "ivm/window/reader.h"
#include "ivm/window/window.h"
#include "util/compat.h"

/* Starting a slice costs about as much as reading this many more rows in the last one. */
#define SLICE_COST_ROWS 8

/* A slice looks for a running value to settle within some rows, and each next one within more. */
#define FIRST_SPARE_ROWS 4
#define SLICE_GROWTH 4
#define MAX_SPARE_ROWS 4096

/* Rows are counted from the slice's first, which is 0. */
typedef struct Slice
{
	bool has_anchor;
	int64 first_affected;
	int64 end_affected;
	bool ends_partition;
	int64 spare_rows;  /* to be computed beyond what the changes affect directly */
	int64 rows_before; /* the place where it began */

	int64 computed;	  /* so far */
	bool is_changing; /* the last of those is within the reach of one that had to be written */
} Slice;

typedef struct Slicer
{
	const Ordering *ordering;
	Delta *delta;
	SortedChanges *changes;
	PartitionReader *reader;
	Evaluator *evaluator;
	Writer *writer;
	Fringe *before;
	Fringe *after;
	Fringe *after_written;
	RowKey *results;
	MemoryContext row_context;

	TupleTableSlot *shown;
	TupleTableSlot *start; /* the place where the slice begins */
	TupleTableSlot *first; /* its first row */
	TupleTableSlot *last;  /* and the last that it affects */
	Slice slice;
	bool expects_few_before; /* the last slice began near its partition's start */
	int64 computed_rows;
} Slicer;

static ItemPointerData
stored_at(const Slicer *self, TupleTableSlot *row)
{
	return tid_from_int64(
		DatumGetInt64(row->tts_values[ordering_extra(self->ordering, EXTRA_STORED_AT)]));
}

/*
 * Put a row in the delta, unless it is above the bound, where the step's one reader would drop it.
 */
static void
report(Slicer *self, TupleTableSlot *row, int64 weight)
{
	if (window_row_is_read(self->ordering->step, row))
		delta_put(self->delta, row, weight);
}

/* The place of the next changes, if it is in the slice's partition; else NULL. */
static TupleTableSlot *
next_place(const Slicer *self)
{
	TupleTableSlot *place = sorted_changes_place(self->changes);

	return place != NULL && ordering_same_partition(self->ordering, place, self->start) ? place :
																						  NULL;
}

static TupleTableSlot *
next_stored_row(Slicer *self)
{
	MemoryContextReset(self->row_context);
	return partition_reader_next(self->reader);
}

/*
 * Is a running aggregate of the user's null in this row?  It may then have had no value yet, or its
 * transition function may have made it null for good.  Such a row tells nothing of the later ones.
 */
static bool
hides_running_state(const Slicer *self, TupleTableSlot *row)
{
	const Step *step = self->ordering->step;

	foreach_ptr(WindowCall, call, step->window->calls)
	{
		if (call->carry == CARRY_SEED && call->function->winfnoid >= FirstGenbkiObjectId &&
			row->tts_isnull[window_call_column(step, call->carried)])
			return window_row_is_read(step, row);
	}
	return false;
}

/* Go back from the start to the slice's first row, and have the reader go forward from that. */
static void
find_first_row(Slicer *self)
{
	Slice *slice = &self->slice;
	bool takes_partition = false;
	TupleTableSlot *row;

	fringe_start(self->before, self->start, 0);
	partition_reader_seek(self->reader, self->start, BackwardScanDirection);
	while ((row = next_stored_row(self)) != NULL)
	{
		Standing standing = fringe_next(self->before, row);

		if (standing == STANDING_OUTSIDE && !self->ordering->window->has_carries)
			break;
		ExecCopySlot(self->first, row);
		slice->rows_before++;
		slice->first_affected += standing != STANDING_AFFECTED;

		/* The first row outside is the anchor, unless the whole partition has to be taken. */
		if (standing != STANDING_OUTSIDE || takes_partition)
			continue;
		takes_partition = hides_running_state(self, row);
		if (!takes_partition)
		{
			slice->has_anchor = true;
			break;
		}
	}
	if (takes_partition)
		slice->spare_rows = PG_INT64_MAX;
	self->expects_few_before = row == NULL && slice->rows_before < SLICE_COST_ROWS;
	if (row == NULL)
		partition_reader_rewind(self->reader, self->start);
	else
		partition_reader_seek(self->reader, slice->rows_before > 0 ? self->first : self->start,
							  ForwardScanDirection);
}

static void
put_addition(Slicer *self, TupleTableSlot *row, int64 copy, Datum stored_at)
{
	if (copy > PG_INT32_MAX)
		delta_out_of_step();
	row->tts_values[window_copy_column(self->ordering->step)] = Int32GetDatum((int32) copy);
	row->tts_values[ordering_extra(self->ordering, EXTRA_STORED_AT)] = stored_at;
	evaluator_put(self->evaluator, row);
}

/*
 * Remove a stored row.  If another comes to the same place it takes this one's ctid, which makes an
 * update.
 */
static void
remove_row(Slicer *self, TupleTableSlot *row, int64 copy)
{
	TupleTableSlot *successor = sorted_changes_take_addition(self->changes);
	ItemPointerData tid = stored_at(self, row);

	report(self, row, -1);
	if (successor != NULL)
		put_addition(self, successor, copy,
					 row->tts_values[ordering_extra(self->ordering, EXTRA_STORED_AT)]);
	else
		writer_delete(self->writer, &tid);
}

/* Put the rows of a place, as its changes leave them.  Returns the first stored row after it. */
static TupleTableSlot *
merge_place(Slicer *self, TupleTableSlot *place, TupleTableSlot *row)
{
	TupleTableSlot *addition;
	int64 copy = -1;

	for (; row != NULL && ordering_compare_places(self->ordering, row, place) == 0;
		 row = next_stored_row(self))
	{
		copy = DatumGetInt32(row->tts_values[window_copy_column(self->ordering->step)]);
		if (sorted_changes_take_removal(self->changes, row))
			remove_row(self, row, copy);
		else
			evaluator_put(self->evaluator, row);
	}
	while ((addition = sorted_changes_take_addition(self->changes)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		put_addition(self, addition, ++copy, Int64GetDatum(0));
		MemoryContextReset(self->row_context);
	}
	return row;
}

/* Put the stored rows before the start.  Returns the one after them. */
static TupleTableSlot *
put_rows_before(Slicer *self)
{
	TupleTableSlot *row = next_stored_row(self);

	for (int64 i = 0; i < self->slice.rows_before; i++)
	{
		if (row == NULL)
			delta_out_of_step();
		else if (i == 0 && self->slice.has_anchor)
			row->tts_values[ordering_extra(self->ordering, EXTRA_IS_ANCHOR)] = BoolGetDatum(true);
		evaluator_put(self->evaluator, row);
		row = next_stored_row(self);
	}
	return row;
}

/*
 * Put all rows before the start, if they are few, and set *next to the one after them.  Where
 * partitions are small, this spares going backward and seeking again.
 */
static bool
put_few_rows_before(Slicer *self, TupleTableSlot **next)
{
	partition_reader_rewind(self->reader, self->start);
	while ((*next = next_stored_row(self)) != NULL &&
		   ordering_compare_places(self->ordering, *next, self->start) < 0)
	{
		if (evaluator_row_count(self->evaluator) == 2 * SLICE_COST_ROWS)
		{
			evaluator_clear(self->evaluator);
			return false;
		}
		evaluator_put(self->evaluator, *next);
	}
	return true;
}

/* Put the slice's rows before its start, and return the stored row after them. */
static TupleTableSlot *
open_slice(Slicer *self, bool starts_at_change)
{
	TupleTableSlot *row;

	if (!partition_reader_can_seek(self->reader, self->start))
	{
		partition_reader_sort(self->reader, self->start);
		self->slice.spare_rows = PG_INT64_MAX;
		return next_stored_row(self);
	}
	if (starts_at_change && choice(self->expects_few_before) && put_few_rows_before(self, &row))
		return row;
	find_first_row(self);
	return put_rows_before(self);
}

/* Read on from the start until the rows are out of the reach of every change that was met. */
static void
fill_slice(Slicer *self, TupleTableSlot *row)
{
	Slice *slice = &self->slice;
	TupleTableSlot *place = next_place(self);
	int64 to_next_change = choice(true) ? SLICE_COST_ROWS + slice->rows_before : 0;

	fringe_start(self->after, self->start, slice->spare_rows);
	while (row != NULL || place != NULL)
	{
		Standing standing;

		if (place != NULL &&
			(row == NULL || ordering_compare_places(self->ordering, place, row) <= 0))
		{
			row = merge_place(self, place, row);
			fringe_start(self->after, place, slice->spare_rows);
			sorted_changes_advance(self->changes);

			/* Reading on for as long as another slice would take to start may spare that one. */
			place = next_place(self);
			if (place != NULL)
				fringe_spare(self->after, to_next_change);
			slice->end_affected = evaluator_row_count(self->evaluator);
			MemoryContextReset(self->row_context);
			continue;
		}
		standing = fringe_next(self->after, row);
		if (standing == STANDING_OUTSIDE)
			return;
		evaluator_put(self->evaluator, row);
		if (standing == STANDING_AFFECTED)
			slice->end_affected = evaluator_row_count(self->evaluator);
		row = next_stored_row(self);
	}
	slice->end_affected = evaluator_row_count(self->evaluator);
	slice->ends_partition = true;
}

/* Write a computed row and put it in the delta, unless it is unchanged.  Returns whether it did. */
static bool
write_row(Slicer *self, TupleTableSlot *given, TupleTableSlot *result)
{
	bool is_new = DatumGetBool(given->tts_values[ordering_extra(self->ordering, EXTRA_IS_NEW)]);
	ItemPointerData tid = stored_at(self, given);

	if (!is_new && row_key_equal(self->results, given, result))
		return false;
	if (!is_new)
		report(self, given, -1);
	report(self, result, 1);
	if (tid_is_valid(&tid))
		writer_update(self->writer, &tid, result);
	else
		writer_insert(self->writer, result);
	return true;
}

static void
take_result(TupleTableSlot *given, TupleTableSlot *result, void *arg)
{
	Slicer *self = arg;
	Slice *slice = &self->slice;
	int64 number = slice->computed++;
	bool is_written;

	if (number < slice->first_affected || number >= slice->end_affected)
		return;
	is_written = write_row(self, given, result);
	if (slice->ends_partition || !self->ordering->window->has_carries)
		return;

	/* Once a row has kept its values, and those in its reach have too, all later ones will. */
	row_store(self->shown, given, self->ordering->desc->natts);
	if (is_written || hides_running_state(self, result))
	{
		fringe_start(self->after_written, self->shown, 0);
		slice->is_changing = true;
	}
	else if (slice->is_changing)
		slice->is_changing = fringe_next(self->after_written, self->shown) == STANDING_AFFECTED;
	if (number == slice->end_affected - 1)
		ExecCopySlot(self->last, self->shown);
}

/*
 * Compute and write the slice that begins at self->start, which is a change or else the row that
 * the last slice ended with.  Returns false if a running value is still changing at its end.
 */
static bool
run_slice(Slicer *self, bool starts_at_change, int64 spare_rows)
{
	Slice *slice = &self->slice;

	*slice = (Slice){.spare_rows = spare_rows};
	fill_slice(self, open_slice(self, starts_at_change));
	evaluator_run(self->evaluator, take_result, self);

	/* A wide frame is read for any change, and is out of proportion only if it is very wide. */
	self->computed_rows +=
		slice->computed > MANY_ROWS ? slice->computed : slice->end_affected - slice->first_affected;
	return !slice->is_changing;
}

static void
see_written_rows(Slicer *self)
{
	writer_flush(self->writer);
	partition_reader_catch_up(self->reader);
}

/*
 * Take all changes, a slice at a time.  While a running value keeps changing, longer slices follow.
 */
static void
apply_changes(Slicer *self)
{
	TupleTableSlot *place;

	while ((place = sorted_changes_place(self->changes)) != NULL)
	{
		int64 spare_rows = 0;

		if (self->ordering->window->has_carries)
			spare_rows = choice(true) ? FIRST_SPARE_ROWS : 1;
		ExecCopySlot(self->start, place);
		for (bool is_first = true; !run_slice(self, is_first, spare_rows); is_first = false)
		{
			see_written_rows(self);
			ExecCopySlot(self->start, self->last);
			spare_rows = choice(true) ? spare_rows * SLICE_GROWTH : 1;
			spare_rows = Min(spare_rows, MAX_SPARE_ROWS);
		}
		if (next_place(self) != NULL)
			see_written_rows(self);
	}
}

static void
begin_slices(Slicer *self, Tally *tally)
{
	const Ordering *ordering = self->ordering;
	const Target *target = state_target(ordering->step);
	List *results = NIL;

	for (int i = 0; i < list_length(ordering->window->calls); i++)
		results = lappend_int(results, window_call_column(ordering->step, i));
	self->reader = partition_reader_open(ordering);
	self->evaluator = evaluator_begin(ordering);
	self->writer = writer_open(target->relid, target->columns, tally);
	self->before = fringe_create(ordering, BackwardScanDirection);
	self->after = fringe_create(ordering, ForwardScanDirection);
	self->after_written = fringe_create(ordering, ForwardScanDirection);
	self->results = row_key_create(ordering->desc, results, MATCH_IMAGE);
	self->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	self->shown = ordering_slot(ordering, &TTSOpsVirtual);
	self->start = ordering_slot(ordering, &TTSOpsMinimalTuple);
	self->first = ordering_slot(ordering, &TTSOpsMinimalTuple);
	self->last = ordering_slot(ordering, &TTSOpsMinimalTuple);
}

static void
end_slices(Slicer *self)
{
	writer_close(self->writer);
	evaluator_end(self->evaluator);
	partition_reader_close(self->reader);
	MemoryContextDelete(self->row_context);
}

static void
account_for_work(const Slicer *self, Pass *pass, const Tally *tally)
{
	const Step *step = self->ordering->step;
	int64 stored_rows = pass->dataset->state_rows[step->state_number];

	if (step->window->partition == NIL && stored_rows > MANY_ROWS &&
		(double) self->computed_rows > (double) stored_rows * NEARLY_ALL &&
		self->computed_rows > 2 * sorted_changes_count(self->changes))
		pass_was_partial(pass, step, "the change reached nearly all rows of its window");
	pass_note_windows(pass, step, self->computed_rows, sorted_changes_count(self->changes));
	pass->has_changes = true;
	state_count_rows(pass->dataset, step, tally);
}

/*
 * Compute the delta of a WINDOW step.  It is not netted: a slice may change a row that the last one
 * wrote.
 */
void
window_delta(Pass *pass, const Step *step, Delta *delta)
{
	Slicer self = {ordering_create(step, false), delta};
	Tally tally = {0};

	self.changes = sorted_changes_begin(self.ordering);
	pass_stream(pass, linitial(step->inputs), sorted_changes_sink(self.changes));
	sorted_changes_sort(self.changes);
	if (sorted_changes_place(self.changes) != NULL)
	{
		MemoryContext previous;

		begin_slices(&self, &tally);
		previous = MemoryContextSwitchTo(self.row_context);
		apply_changes(&self);
		MemoryContextSwitchTo(previous);
		end_slices(&self);

		account_for_work(&self, pass, &tally);
	}
	sorted_changes_end(self.changes);
}
