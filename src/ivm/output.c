/*
 * Writing a view's rows to its table, through its casts and expectations.
 *
 * Either way, from a delta or from the whole result, only the difference is written, so whatever
 * reads the view stays incremental.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "ivm/output.h"
#include "ivm/plan/indexes.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/relation.h"
#include "util/sorter.h"
#include "util/walk.h"
#include "write/checker.h"
#include "write/expressions.h"
#include "write/reconcile.h"

/* The way from the query's rows to the table. */
typedef struct Output
{
	Target *target;
	TupleTableSlot *typed; /* as the query has it; a step may have base types for its domains */
	Projection *casts;
	Checker *checker;
	Netter *netter;
	Reconciler *reconciler;
	RowSink next; /* for whole results: takes the rows that pass */
} Output;

/*
 * The query's columns of the table, found by its primary key, or else by the query's key.  A row
 * keeps its primary key if the new value is equal to the old, even with other bytes.
 */
Target *
view_target(const Dataset *dataset, const ViewPlan *plan)
{
	TupleDesc desc = plan->result;
	List *key = NIL;
	RowMatch match = MATCH_VALUE;

	foreach_int(number, relation_primary_key(dataset->relid))
	{
		key = lappend_int(key, column_index(desc, get_attname(dataset->relid, number, false)));
		if (!type_can_match_by_value(get_atttype(dataset->relid, number)))
			match = MATCH_IMAGE;
	}
	if (key == NIL || list_member_int(key, -1))
	{
		key = plan->root->has_key ? plan->root->key : row_first_columns(desc->natts);
		match = MATCH_IMAGE;
	}
	return target_create(dataset->relid, column_names(desc), key, match);
}

static void
output_begin(Output *output, const Dataset *dataset, const Flow *flow, const ViewPlan *plan,
			 CheckMode mode, Tally *tally)
{
	Target *target = view_target(dataset, plan);

	*output = (Output){.target = target};
	output->typed = MakeSingleTupleTableSlot(plan->result, &TTSOpsVirtual);
	output->casts = projection_create(
		expressions_assign_by_name(plan->result, target->desc, InvalidOid), target->desc);
	output->checker = checker_begin(dataset, flow->name, target->desc, mode, tally);
}

static TupleTableSlot *
cast_row(const Output *output, TupleTableSlot *row)
{
	row_store(output->typed, row, output->typed->tts_tupleDescriptor->natts);
	return projection_apply(output->casts, output->typed);
}

static void
take_result_row(TupleTableSlot *row, void *arg)
{
	Output *output = arg;

	row = cast_row(output, row);
	if (checker_passes(output->checker, row, 1, false))
		output->next.put(row, output->next.arg);
}

/* Pass the view's whole result to output->next.  Its state tables are up to date. */
static int64
read_result(Output *output, const ViewPlan *plan, bool from_state)
{
	Statement statement = {NULL, plan->root->desc, {take_result_row, output}};

	/* Conditions may call functions that parallel mode forbids. */
	statement.sink.only_collects =
		output->next.only_collects && !checker_has_expectations(output->checker);
	if (!from_state)
		return (int64) query_run(view_plan_with_query(plan)->query, NULL, statement.sink);
	statement.sql = sql_for_step(plan->root);
	statement_run(NULL, NULL, &statement);
	return (int64) statement.rows;
}

static void
sort_row(TupleTableSlot *row, void *sort)
{
	tuplesort_puttupleslot(sort, row);
}

static void
load_empty_table(Output *output, const Dataset *dataset, const ViewPlan *plan, bool from_state,
				 Tally *tally)
{
	const Target *target = output->target;
	Writer *writer = writer_open(target->relid, target->columns, tally);
	Tuplesortstate *sort = NULL;
	List *order = NIL;

	foreach_ptr(char, name, dataset->cluster_by)
		order = lappend_int(order, column_index(target->desc, name));
	if (order != NIL)
		sort = sorter_begin(target->desc, order);
	output->next = sort ? (RowSink){sort_row, sort, true} : writer_sink(writer);
	tally->rows_in = read_result(output, plan, from_state);
	if (sort != NULL)
		sorter_finish(sort, target->desc, writer_sink(writer));
	writer_close(writer);
}

/*
 * Make the table hold the view's whole result.  With from_state that is read from the steps, whose
 * state must be up to date, and otherwise from the plain query.
 */
void
output_replace(const Dataset *dataset, const Flow *flow, const ViewPlan *plan, bool from_state,
			   Tally *tally)
{
	Output output;

	tally->dropped = 0;
	output_begin(&output, dataset, flow, plan, CHECK_RECOUNT, tally);
	if (finder_target_is_empty(output.target))
		load_empty_table(&output, dataset, plan, from_state, tally);
	else
	{
		output.netter = net_begin(output.target->desc, output.target->key);
		output.next = net_sink(output.netter);
		tally->rows_in = read_result(&output, plan, from_state);
		(void) reconcile_put_stored(output.target, output.netter);
		output.reconciler = reconcile_begin(output.target, tally);
		net_finish(output.netter, reconcile_row, output.reconciler);
		(void) reconcile_end(output.reconciler);
	}
	checker_end(output.checker);

	indexes_create_clustering(dataset);
	if (plan->root->kind != STEP_RECOMPUTE)
		target_ensure_index(output.target);
}

static void
take_delta_row(TupleTableSlot *row, void *arg)
{
	Output *output = arg;

	net_put(output->netter, cast_row(output, row), row_weight(row));
}

static void
write_netted_row(const NetRow *net, void *arg)
{
	Output *output = arg;

	if (checker_passes(output->checker, net->row, net->weight, false))
		reconcile_row(net, output->reconciler);
}

/* Net a view's delta and write it.  Returns false if a row that was to go was not in the table. */
bool
output_apply(const Dataset *dataset, const Flow *flow, const ViewPlan *plan, const Delta *delta,
			 Tally *tally)
{
	Output output;
	bool is_applied;

	output_begin(&output, dataset, flow, plan, CHECK_ADD, tally);
	target_ensure_index(output.target);
	output.netter = net_begin(output.target->desc, output.target->key);
	if (!delta->has_negatives)
		net_keep_order(output.netter);
	delta_read(delta, (RowSink){take_delta_row, &output});
	output.reconciler = reconcile_begin(output.target, tally);
	net_finish(output.netter, write_netted_row, &output);
	is_applied = reconcile_end(output.reconciler);
	checker_end(output.checker);
	return is_applied;
}

/*
 * Pass on the rows by which the result of a query, which stands for the view's own, differs from
 * the table.  Those that have the same key, which may be NULL, come together.  With no query, the
 * result is that of the steps.
 */
void
output_compare(const Dataset *dataset, const Flow *flow, const ViewPlan *plan, Query *query,
			   const RowKey *key, NetCallback callback, void *arg)
{
	ViewPlan changed = *plan;
	Output output;

	changed.query = query;
	output_begin(&output, dataset, flow, plan, CHECK_FILTER, NULL);
	output.netter = net_begin(output.target->desc, key);
	output.next = net_sink(output.netter);
	(void) read_result(&output, &changed, query == NULL);
	(void) reconcile_put_stored(output.target, output.netter);
	net_finish(output.netter, callback, arg);
	checker_end(output.checker);
}
