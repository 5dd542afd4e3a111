/*
 * Partition recompute: the delta of a step that stores each input row with the values of its window
 * functions or correlated subqueries.
 *
 * No delta rule is known for what such a step computes, so the server computes the affected rows
 * again.  For window functions those are whole partitions; for a subquery, each input row is a
 * partition by itself.
 *
 * The affected stored rows are collected by their ctids: those in the partition of a changed input
 * row, and those that a trail leads to.  Their input columns and the input's delta together are the
 * rows to compute.  The result is compared with what was stored.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "ivm/join/estimate.h"
#include "ivm/rules/partition_sql.h"
#include "ivm/rules/range_sql.h"
#include "ivm/rules/rules.h"
#include "ivm/step/sql.h"
#include "ivm/step/state.h"
#include "util/budget.h"
#include "util/compat.h"
#include "util/role.h"
#include "util/sorter.h"
#include "write/finder.h"

/* About what it takes to compute a stored row again, and to write it here and in the view. */
#define TOUCHED_ROW_MS 0.006

typedef struct PartitionRecompute
{
	Pass *pass;
	const Step *step;
	Target *target;
	Finder *finder;
	RowKey *input_columns;
	Tuplesortstate *touched;  /* ctids, with repeats */
	TupleTableSlot *last_row; /* whose partition was last collected */
	const char *touches_all;  /* why, if it does */
	int64 changed_rows;
	int64 touches;
	Netter *inputs;
	Netter *outputs;
} PartitionRecompute;

static void
touch(PartitionRecompute *self, ItemPointer tid)
{
	self->touches++;
	tuplesort_putdatum(self->touched, Int64GetDatum(tid_to_int64(tid)), false);
}

static void
touch_partition(PartitionRecompute *self, TupleTableSlot *row)
{
	if (!TTS_EMPTY(self->last_row) && row_key_equal(self->target->key, self->last_row, row))
		return;
	ExecCopySlot(self->last_row, row);
	finder_seek(self->finder, row);
	while (finder_next(self->finder))
		touch(self, &self->finder->stored->tts_tid);
}

/*
 * Touch only so many stored copies of a row that goes.  With sublinks each row stands alone, so its
 * other copies, which may be many, are left as they are.
 */
static void
touch_copies(PartitionRecompute *self, TupleTableSlot *row, int64 count)
{
	finder_seek(self->finder, row);
	while (count > 0 && finder_next(self->finder))
	{
		if (!row_key_equal(self->input_columns, self->finder->row, row))
			continue;
		touch(self, &self->finder->stored->tts_tid);
		count--;
	}
}

static void
take_changed_input(const NetRow *net, void *arg)
{
	PartitionRecompute *self = arg;

	self->changed_rows += Max(net->weight, -net->weight);
	net_put(self->inputs, net->row, net->weight);
	if (self->step->windows != NULL || (self->step->lateral != NULL && net->weight < 0))
		touch_partition(self, net->row);
	else if (net->weight < 0)
		touch_copies(self, net->row, -net->weight);
}

static void
take_ctid(TupleTableSlot *row, void *self)
{
	bool is_null;

	touch(self, (ItemPointer) DatumGetPointer(slot_getattr(row, 1, &is_null)));
}

/* Touch the stored rows that a change within their subquery may affect. */
static void
follow_trails(PartitionRecompute *self)
{
	TupleDesc desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, NULL, TIDOID, -1, 0);
	foreach_ptr(Step, trail, self->step->trails)
	{
		const Step *leaf = linitial(trail->inputs);
		uint64 count;

		if (delta_is_empty(pass_netted_delta(self->pass, leaf)))
			continue;
		count = pass_query(self->pass, trail_sql(trail), desc, (RowSink){take_ctid, self});
		if (count > 0 && trail_leads_to_all(trail))
			self->touches_all = psprintf("all of its rows depend on step %d", leaf->number + 1);
	}
}

static void
take_stored_row(PartitionRecompute *self, ItemPointer tid)
{
	TupleTableSlot *row = self->finder->row;
	int last = self->step->desc->natts - 1;

	finder_fetch(self->finder, tid);
	net_put_stored(self->outputs, row, tid);

	/* A lateral query may store an input row many times.  The last column marks one of them. */
	if (self->step->lateral == NULL || row->tts_isnull[last] || DatumGetBool(row->tts_values[last]))
		net_put(self->inputs, row, 1);
}

/* Read each touched row once, in physical order, as an old output and as an input to compute. */
static void
take_touched_rows(PartitionRecompute *self)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	int64 last = -1;
	Datum value;
	bool is_null;

	budget_expect((double) self->touches * TOUCHED_ROW_MS);
	tuplesort_performsort(self->touched);
	while (tuplesort_getdatum(self->touched, true, false, &value, &is_null, NULL))
	{
		ItemPointerData tid = tid_from_int64(DatumGetInt64(value));
		MemoryContext previous = MemoryContextSwitchTo(row_context);

		CHECK_FOR_INTERRUPTS();
		if (DatumGetInt64(value) != last)
			take_stored_row(self, &tid);
		last = DatumGetInt64(value);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(row_context);
	}
	tuplesort_end(self->touched);
	MemoryContextDelete(row_context);
}

static void
put_copies(const NetRow *net, void *input_rows)
{
	if (net->weight < 0)
		delta_out_of_step();
	for (int64 i = 0; i < net->weight; i++)
	{
		CHECK_FOR_INTERRUPTS();
		tuplestore_puttupleslot(input_rows, net->row);
	}
}

/*
 * Note if the step has read nearly all of its largest source, even through an index.  The server
 * may pick an index for its order alone, as when it has no statistics, and that can cost a scan.
 */
static void
note_source_rows(Pass *pass, const Step *step, double rows)
{
	const Step *largest = NULL;

	if (rows <= MANY_ROWS)
		return;
	foreach_ptr(Step, leaf, list_copy_tail(step->inputs, 1))
	{
		if (leaf->kind == STEP_TABLE &&
			(largest == NULL ||
			 estimate_stored_rows(pass, leaf) > estimate_stored_rows(pass, largest)))
			largest = leaf;
	}
	if (largest != NULL && estimate_stored_rows(pass, largest) > MANY_ROWS &&
		rows >= estimate_stored_rows(pass, largest) * NEARLY_ALL)
		pass->table_read_whole = largest->relid;
}

/*
 * Compute the step's rows for some input rows, and free those.  Returns how many rows that took,
 * counting both the input's and the sources'.
 */
static double
compute_partitions(Pass *pass, const Step *step, Tuplestorestate *input_rows, RowSink sink)
{
	double rows = (double) tuplestore_tuple_count(input_rows);
	double source_rows = 0;

	pass_name_rows(pass, step, "scope", input_rows, ((Step *) linitial(step->inputs))->desc);
	if (rows > 0)
		source_rows =
			pass_lookup(pass, step, partition_sql(step, pass->deltas == NULL), step->desc, sink);
	if (pass->deltas != NULL)
		note_source_rows(pass, step, source_rows);
	tuplestore_end(input_rows);
	return rows + source_rows;
}

void
partition_recompute_delta(Pass *pass, const Step *step, Delta *delta)
{
	const Step *input = linitial(step->inputs);
	PartitionRecompute self = {pass, step, state_indexed_target(step)};
	Netter *changes = net_begin(input->desc, self.target->key);
	Tuplestorestate *input_rows = tuplestore_begin_heap(false, false, work_mem);

	self.finder = finder_open(self.target, false);
	self.input_columns =
		row_key_create(input->desc, row_first_columns(input->desc->natts), MATCH_IMAGE);
	self.touched = sorter_begin_int64();
	self.last_row = MakeSingleTupleTableSlot(input->desc, &TTSOpsMinimalTuple);
	self.inputs = net_begin(input->desc, NULL);
	self.outputs = net_begin(step->desc, self.target->key);

	/* Find the affected rows, and from them the present input rows of their partitions. */
	delta_read(pass_delta(pass, input), net_weighted_sink(changes));
	net_finish(changes, take_changed_input, &self);
	follow_trails(&self);
	take_touched_rows(&self);
	finder_close(self.finder);

	net_finish(self.inputs, put_copies, input_rows);

	/* Note any work that is out of proportion to the change. */
	if (step->windows != NULL)
		pass_note_windows(pass, step, tuplestore_tuple_count(input_rows), self.changed_rows);
	else if (tuplestore_tuple_count(input_rows) > MANY_ROWS &&
			 (double) tuplestore_tuple_count(input_rows) - (double) self.changed_rows >=
				 estimate_stored_rows(pass, step) * NEARLY_ALL)
		pass->table_read_whole = self.target->relid;
	if (step->windows != NULL && step->partition_key == NIL)
		self.touches_all = "its window has no PARTITION BY";
	if (compute_partitions(pass, step, input_rows, net_sink(self.outputs)) > MANY_ROWS &&
		self.touches_all)
		pass_was_partial(pass, step, self.touches_all);
	stored_apply(pass, step, self.target, self.outputs, delta);
}

void
partition_recompute_whole(Pass *pass, const Step *step, RowSink sink)
{
	const Step *input = linitial(step->inputs);
	Tuplestorestate *input_rows = tuplestore_begin_heap(false, false, work_mem);
	int guc_level;

	(void) pass_query(pass, sql_for_step(input), input->desc, sink_to_tuplestore(input_rows));

	/*
	 * Forbid a scan where an index serves: the planner expects one to meet a row of the range at
	 * once.
	 */
	guc_level = NewGUCNestLevel();
	if (range_is_probed(step))
		guc_override("enable_seqscan", "off");
	(void) compute_partitions(pass, step, input_rows, sink);
	AtEOXact_GUC(false, guc_level);
}
