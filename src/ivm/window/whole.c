/*
 * Computing all rows of a WINDOW step.  They come in the order of its index.
 */
#include "postgres.h"

#include "ivm/step/sql.h"
#include "ivm/window/evaluator.h"
#include "ivm/window/window.h"
#include "util/sorter.h"

/* Partitions are computed together until they have this many rows. */
#define BATCH_ROWS 500

typedef struct Computation
{
	const Ordering *ordering;
	Tuplesortstate *sort;
	Evaluator *evaluator;
	TupleTableSlot *shown;
	TupleTableSlot *previous; /* the first row of the last place */
	int32 copy;
	RowSink sink;
} Computation;

static void
sort_row(TupleTableSlot *row, void *arg)
{
	Computation *self = arg;

	ordering_show_input(self->ordering, self->shown, row);
	tuplesort_puttupleslot(self->sort, self->shown);
}

static void
pass_result(TupleTableSlot *given, TupleTableSlot *result, void *arg)
{
	Computation *self = arg;

	self->sink.put(result, self->sink.arg);
}

static void
take_sorted_row(TupleTableSlot *row, void *arg)
{
	Computation *self = arg;
	const Ordering *ordering = self->ordering;
	bool begins_partition =
		TTS_EMPTY(self->previous) || !ordering_same_partition(ordering, self->previous, row);

	if (begins_partition && evaluator_row_count(self->evaluator) >= BATCH_ROWS)
		evaluator_run(self->evaluator, pass_result, self);
	if (begins_partition || ordering_compare_places(ordering, self->previous, row) != 0)
	{
		self->copy = 0;
		ExecCopySlot(self->previous, row);
		evaluator_put(self->evaluator, row);
		return;
	}
	row_store(self->shown, row, ordering->desc->natts);
	self->shown->tts_values[window_copy_column(ordering->step)] = Int32GetDatum(++self->copy);
	evaluator_put(self->evaluator, self->shown);
}

void
window_whole(Pass *pass, const Step *step, RowSink sink)
{
	const Step *input = linitial(step->inputs);
	Computation self = {ordering_create(step, true), .sink = sink};

	self.sort = ordering_sorter(self.ordering);
	self.shown = ordering_slot(self.ordering, &TTSOpsVirtual);
	self.previous = ordering_slot(self.ordering, &TTSOpsMinimalTuple);
	(void) pass_query(pass, sql_for_step(input), input->desc, (RowSink){sort_row, &self, true});

	self.evaluator = evaluator_begin(self.ordering);
	sorter_finish(self.sort, self.ordering->desc, (RowSink){take_sorted_row, &self});
	evaluator_run(self.evaluator, pass_result, &self);
	evaluator_end(self.evaluator);
}
