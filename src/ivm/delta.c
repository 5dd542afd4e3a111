/*
 * Computing the deltas of steps.
 *
 * Steps run in order, inputs first, so a step finds the state tables below it already up to date.
 * Tables are only ever read as they are now.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "capture/cursor.h"
#include "ivm/accumulate.h"
#include "ivm/delta.h"
#include "ivm/sql.h"
#include "ivm/state.h"
#include "util/compat.h"
#include "write/reconcile.h"

/* A join's terms double with each input whose old rows are spelled out as two terms. */
#define MAX_SPLIT_INPUTS 3

typedef struct TableReader
{
	const Step *step;
	TupleDesc table_desc;
	TupleTableSlot *row;
	Delta *delta;
	Netter *netter; /* NULL if there are only inserts */
} TableReader;

typedef struct Replacement
{
	Reconciler *reconciler;
	Delta *delta;
} Replacement;

Delta *
delta_create(TupleDesc desc)
{
	Delta *delta = palloc0(sizeof(Delta));

	delta->desc = weighted_desc(desc);
	delta->rows = tuplestore_begin_heap(false, false, work_mem);
	delta->slot = MakeSingleTupleTableSlot(delta->desc, &TTSOpsVirtual);
	return delta;
}

void
delta_put(Delta *delta, TupleTableSlot *row, int64 weight)
{
	int count = delta->desc->natts - 1;

	row_store(delta->slot, row, count);
	delta->slot->tts_values[count] = Int64GetDatum(weight);
	delta->slot->tts_isnull[count] = false;
	delta->has_negatives |= weight < 0;
	tuplestore_puttupleslot(delta->rows, delta->slot);
}

static void
put_weighted(TupleTableSlot *row, void *arg)
{
	Delta *delta = arg;

	delta->has_negatives |= row_weight(row) < 0;
	tuplestore_puttupleslot(delta->rows, row);
}

static void
put_netted(const NetRow *net, void *delta)
{
	delta_put(delta, net->row, net->weight);
}

bool
delta_is_empty(const Delta *delta)
{
	return tuplestore_tuple_count(delta->rows) == 0;
}

void
delta_read(const Delta *delta, RowSink sink)
{
	(void) sink_drain(delta->rows, delta->desc, sink);
}

/* The caller of deltas_compute() answers this, like any error in the data, with a rebuild. */
void
delta_out_of_step(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("a row to be removed was not among the stored ones"),
			errhint("Check that the functions in the query are truly immutable."));
}

static void
take_change(const Change *change, void *arg)
{
	TableReader *reader = arg;
	TupleTableSlot *row = reader->row;
	int64 weight = change->op == OP_INSERT || change->op == OP_UPDATE_NEW ? 1 : -1;

	if (change->row == NULL)
		return;
	ExecClearTuple(row);
	foreach_int(number, reader->step->columns)
	{
		int i = foreach_current_index(number);

		row->tts_isnull[i] = number > 0 && change->row->tts_isnull[number - 1];
		row->tts_values[i] =
			number > 0 ? change->row->tts_values[number - 1] :
						 HeapTupleGetDatum(heap_form_tuple(
							 reader->table_desc, change->row->tts_values, change->row->tts_isnull));
	}
	ExecStoreVirtualTuple(row);
	if (reader->netter != NULL)
		net_put(reader->netter, row, weight);
	else
		delta_put(reader->delta, row, weight);
}

/* Netting means that no later step sees a row that came and went. */
static void
table_delta(const Run *run, const Step *step, Delta *delta)
{
	Cursor *cursor = cursor_of(run->cursors, step->relid);
	TableReader reader = {.step = step, .delta = delta};
	Relation table;

	if (backlog_rows(&cursor->backlog) == 0)
		return;
	table = table_open(step->relid, AccessShareLock);
	reader.table_desc = RelationGetDescr(table);
	reader.row = MakeSingleTupleTableSlot(step->desc, &TTSOpsVirtual);
	if (backlog_rows(&cursor->backlog) > cursor->backlog.counts.inserts)
		reader.netter = net_begin(step->desc, NULL);
	cursor_read(cursor, take_change, &reader);
	if (reader.netter != NULL)
		net_finish(reader.netter, put_netted, delta);
	table_close(table, NoLock);
}

/*
 * Run the terms in which the inputs from the given one on have their old rows.  Old is new less
 * the delta.  Saying that in two terms leaves the planner plain joins, which it can drive from a
 * delta through indexes.
 */
static void
run_terms(const Run *run, const Step *step, InputForm *forms, int input, int splits, Delta *delta)
{
	if (input == list_length(step->inputs))
	{
		(void) query_run_sql(sql_for_term(step, forms), run->environment,
							 (RowSink){put_weighted, delta});
		return;
	}
	forms[input] = INPUT_NEW;
	if (!delta_is_empty(run->deltas[((Step *) list_nth(step->inputs, input))->number]))
	{
		if (splits < MAX_SPLIT_INPUTS)
			run_terms(run, step, forms, input + 1, splits + 1, delta);
		forms[input] = splits++ < MAX_SPLIT_INPUTS ? INPUT_UNDO : INPUT_OLD;
	}
	run_terms(run, step, forms, input + 1, splits, delta);
}

/* Each changed input's delta meets the new rows of the inputs before it and the old of those after.
 */
static void
select_delta(const Run *run, const Step *step, Delta *delta)
{
	InputForm *forms = palloc0(sizeof(InputForm) * list_length(step->inputs));
	List *changed = NIL;
	Delta *terms = delta;
	Netter *netter;

	foreach_ptr(Step, input, step->inputs)
	{
		if (!delta_is_empty(run->deltas[input->number]))
			changed = lappend_int(changed, foreach_current_index(input));
	}
	if (list_length(changed) > 1)
		terms = delta_create(step->desc);
	foreach_int(input, changed)
	{
		for (int i = 0; i <= input; i++)
			forms[i] = i < input ? INPUT_NEW : INPUT_DELTA;
		run_terms(run, step, forms, input + 1, 0, terms);
	}
	if (terms == delta)
		return;

	/* The terms pair rows that never met, and cancel each other in doing so. */
	netter = net_begin(step->desc, NULL);
	delta_read(terms, net_weighted_sink(netter));
	tuplestore_end(terms->rows);
	net_finish(netter, put_netted, delta);
}

static void
replace_row(const NetRow *net, void *arg)
{
	Replacement *replacement = arg;

	reconcile_row(net, replacement->reconciler);
	if (replacement->delta != NULL)
		put_netted(net, replacement->delta);
}

static void
run_whole(const Step *step, RowSink sink)
{
	if (step->kind == STEP_RECOMPUTE)
		(void) query_run(step->query, NULL, sink);
	else
		(void) query_run_sql(sql_for_groups(step, NULL), NULL, sink);
}

/* Compute a step's state whole and write the difference, which also goes to the delta if any. */
void
state_replace(const Step *step, Delta *delta)
{
	Target *target = state_target(step);
	Replacement replacement = {.delta = delta};
	Netter *netter;

	if (delta == NULL && target_is_empty(target))
	{
		/* By way of a tuplestore, so that the query may run in parallel. */
		Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);
		Writer *writer;

		run_whole(step, sink_to_tuplestore(rows));
		writer = writer_open(target->relid, target->columns, NULL);
		(void) sink_drain(rows, target->desc, writer_sink(writer));
		writer_close(writer);
		tuplestore_end(rows);
		return;
	}
	netter = net_begin(target->desc, target->key);
	run_whole(step, net_sink(netter));
	(void) reconcile_put_stored(target, netter);
	replacement.reconciler = reconcile_begin(target, NULL);
	net_finish(netter, replace_row, &replacement);
	(void) reconcile_end(replacement.reconciler);
}

static void
recompute_delta(Run *run, const Step *step, Delta *delta)
{
	bool must_run = step->is_always;

	foreach_ptr(Demand, demand, step->watched)
		must_run |= backlog_rows(&cursor_of(run->cursors, demand->relid)->backlog) > 0;
	if (!must_run)
		return;
	state_replace(step, delta);
	run->why_partial =
		psprintf("step %d was recomputed, because %s", step->number + 1, step->reason);
}

static void
step_delta(Run *run, const Step *step, Delta *delta)
{
	switch (step->kind)
	{
		case STEP_TABLE:
			table_delta(run, step, delta);
			break;
		case STEP_SELECT:
			select_delta(run, step, delta);
			break;
		case STEP_UNION:
			foreach_ptr(Step, input, step->inputs)
				delta_read(run->deltas[input->number], (RowSink){put_weighted, delta});
			break;
		case STEP_AGGREGATE:
			accumulate_delta(run, step, delta);
			break;
		case STEP_RECOMPUTE:
			recompute_delta(run, step, delta);
			break;
	}
}

/* Bring all state tables up to date, and put the last step's delta in result. */
void
deltas_compute(Run *run, Delta *result)
{
	run->deltas = palloc0(sizeof(Delta *) * list_length(run->plan->steps));
	run->environment = create_queryEnv();
	foreach_ptr(Step, step, run->plan->steps)
	{
		Delta *delta = step == run->plan->root ? result : delta_create(step->desc);

		step_delta(run, step, delta);
		run->deltas[step->number] = delta;
		query_name_rows(run->environment, sql_delta_name(step), delta->rows, delta->desc);
	}
	foreach_ptr(Step, step, run->plan->steps)
	{
		if (step != run->plan->root)
			tuplestore_end(run->deltas[step->number]->rows);
	}
}
