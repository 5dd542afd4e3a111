/*
 * Refreshing a materialized view.
 *
 * Either way, incremental or full, only the difference is written, so whatever reads the view
 * stays incremental.  The caller holds the dataset's lock and acts as its owner.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "capture/cursor.h"
#include "ivm/build.h"
#include "ivm/cost.h"
#include "ivm/indexes.h"
#include "ivm/rules/rules.h"
#include "ivm/state.h"
#include "ivm/view.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/sorter.h"
#include "util/walk.h"
#include "write/checker.h"
#include "write/reconcile.h"
#include "write/terms.h"

/* Signatures that no plan has, so that the next refresh is full too. */
#define OLD_SNAPSHOT "old snapshot"
#define NO_STATE "no state"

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

typedef struct Attempt
{
	Run run;
	Delta *delta;
} Attempt;

/* The query's columns of the table, found by its primary key, or else by the query's key. */
Target *
view_target(const Dataset *dataset, const ViewPlan *plan)
{
	TupleDesc desc = query_result_desc(plan->query);
	List *key = NIL;

	foreach_int(number, relation_primary_key(dataset->relid))
		key = lappend_int(key, column_index(desc, get_attname(dataset->relid, number, false)));
	if (key == NIL || list_member_int(key, -1))
		key = plan->root->has_key ? plan->root->key : row_first_columns(desc->natts);
	return target_create(dataset->relid, column_names(desc), key, MATCH_IMAGE);
}

static void
output_begin(Output *output, const Dataset *dataset, const Flow *flow, const ViewPlan *plan,
			 CheckMode mode, Tally *tally)
{
	Target *target = view_target(dataset, plan);

	*output = (Output){.target = target};
	output->typed = MakeSingleTupleTableSlot(query_result_desc(plan->query), &TTSOpsVirtual);
	output->casts = projection_create(
		terms_assign_by_name(query_result_desc(plan->query), target->desc, InvalidOid),
		target->desc);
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
	Statement statement = {plan->root->sql, plan->root->desc, {take_result_row, output}};

	/* Conditions may call functions that parallel mode forbids. */
	statement.sink.only_collects =
		output->next.only_collects && !checker_has_rules(output->checker);
	if (!from_state)
		return (int64) query_run(plan->query, NULL, statement.sink);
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
 * Returns false if the state could not be built.  The plain query then has the last word.  See
 * states_build() for changed_only.
 */
static bool
rebuild(Dataset *dataset, const Flow *flow, const ViewPlan *plan, List *changed_only, Tally *tally)
{
	bool is_built;
	bool from_state;
	Output output;

	is_built = states_build(dataset, plan, changed_only);
	from_state = is_built && plan->state_count > 0;
	tally->dropped = 0;
	output_begin(&output, dataset, flow, plan, CHECK_RECOUNT, tally);
	if (target_is_empty(output.target))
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
	return is_built;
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

/* False if the table turned out not to hold a row that was to go. */
static bool
apply_delta(const Dataset *dataset, const Flow *flow, const ViewPlan *plan, const Delta *delta,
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

static void
compute(void *arg)
{
	Attempt *attempt = arg;

	deltas_compute(&attempt->run, attempt->delta);
}

/* Returns the error, if the data caused one; nothing has then changed. */
static ErrorData *
try_deltas(Attempt *work, Run run)
{
	Dataset *dataset = run.dataset;
	int64 *counts = palloc(sizeof(int64) * dataset->state_count);
	ErrorData *error;

	memcpy(counts, dataset->state_rows, sizeof(int64) * dataset->state_count);
	run.environment = create_queryEnv();
	*work = (Attempt){run, delta_create(run.plan->root->desc)};
	if ((error = attempt(compute, work)) == NULL)
		return NULL;
	dataset->state_rows = counts;
	tuplestore_end(work->delta->rows);
	return error;
}

/*
 * Returns NULL, or why the view has to be rebuilt after all.
 *
 * Deltas can raise an error that the query would not: a join's term may pair rows that never met,
 * and a subquery is computed for rows that the query around it would have filtered first.
 */
static const char *
maintain(Dataset *dataset, const Flow *flow, const ViewPlan *plan, List *cursors, Tally *tally)
{
	Attempt work;
	ErrorData *error = try_deltas(&work, (Run){dataset, plan, cursors});
	bool is_applied;

	if (error != NULL && work.run.took_shortcut)
		error = try_deltas(&work, (Run){dataset, plan, cursors, .is_careful = true});
	if (error != NULL)
		return psprintf("working from the changes failed: %s", error->message);
	is_applied = delta_is_empty(work.delta) || apply_delta(dataset, flow, plan, work.delta, tally);
	tuplestore_end(work.delta->rows);
	if (!is_applied)
		return "a row to be removed was not in the table";

	foreach_ptr(Cursor, cursor, cursors)
		tally->rows_in += backlog_rows(&cursor->backlog);
	if (tally->rows_in == 0 && !work.run.has_changes && work.run.why_partial == NULL)
		return NULL;
	tally->method = work.run.why_partial ? "partial" : "incremental";
	tally->reason = work.run.why_partial;
	if (tally->reason == NULL && work.run.rescanned_groups > 0)
		tally->reason = psprintf("rescanned " INT64_FORMAT " %s", work.run.rescanned_groups,
								 work.run.rescanned_groups == 1 ? "group" : "groups");
	return NULL;
}

/* A rebuild that even the strict policy allows. */
static const char *
why_new(const Dataset *dataset, const ViewPlan *plan, List *cursors)
{
	if (dataset->signature == NULL)
		return dataset->last_refresh == 0 ? "first build" : "its definition changed";
	if (strcmp(dataset->signature, OLD_SNAPSHOT) == 0)
		return "it was built from a snapshot older than its definition";
	if (strcmp(dataset->signature, NO_STATE) == 0)
		return "a subquery failed on rows that the query filters out, so it had no state";
	if (strcmp(dataset->signature, plan->signature) != 0)
		return "a view, function, type or table that it uses changed";
	foreach_ptr(Cursor, cursor, cursors)
	{
		if (!cursor->reader->started)
			return psprintf("capture of %s has only just begun", relation_name(cursor->relid));
	}
	return NULL;
}

static const char *
why_logs_fall_short(const Dataset *dataset, List *cursors)
{
	foreach_ptr(Cursor, cursor, cursors)
	{
		const Backlog *backlog = &cursor->backlog;

		if (backlog->marks & (MARK_TRUNCATED | MARK_RESET))
			return psprintf("%s was truncated", relation_name(cursor->relid));
		if (backlog->marks & (MARK_REWRITTEN | MARK_REMOVED))
			return psprintf("%s was rewritten, or gained or lost a partition",
							relation_name(cursor->relid));
		if ((backlog->marks & MARK_LOST) || backlog->lacks_new_rows || backlog->lacks_old_rows)
			return psprintf("some changes of %s were not captured", relation_name(cursor->relid));
	}
	return dataset->rebuild_reason;
}

static const char *
why_steps_fall_short(const Dataset *dataset, const ViewPlan *plan)
{
	if (plan->root->kind == STEP_RECOMPUTE)
		return plan->root->reason;
	foreach_ptr(Step, step, plan->steps)
	{
		if (step->state != NULL && !state_is_whole(dataset, step))
			return psprintf("its state table %s was dropped, emptied or altered", step->state);
	}
	return NULL;
}

/* Is there nothing for a refresh to do, but perhaps to advance the cursors? */
bool
view_is_current(const Dataset *dataset, const ViewPlan *plan, List *cursors)
{
	foreach_ptr(Step, step, plan->steps)
	{
		if (step->is_always || step->kind == STEP_CLOCK)
			return false;
	}
	foreach_ptr(Cursor, cursor, cursors)
	{
		if (backlog_rows(&cursor->backlog) > 0)
			return false;
	}
	return !why_new(dataset, plan, cursors) && !why_logs_fall_short(dataset, cursors);
}

static void
refuse_if_strict(const Dataset *dataset, const char *why)
{
	if (dataset->policy == POLICY_STRICT && why != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot refresh %s incrementally: %s", dataset->name, why),
				errdetail("Its refresh policy is \"incremental strict\"."),
				errhint("Refresh it with full_refresh => true."));
}

/* The caller then advances the cursors and saves the dataset. */
void
view_refresh(Dataset *dataset, const Flow *flow, const ViewPlan *plan, List *cursors,
			 bool full_refresh, Tally *tally)
{
	TimestampTz start = GetCurrentTimestamp();
	const char *why = why_new(dataset, plan, cursors);
	Choice choice = {false, NULL};

	/* Dropping an index, or defining an input again, makes for a new plan. */
	if (why != NULL || full_refresh || statement_cache_is_empty(plan->statements))
		indexes_create_on_datasets(plan, dataset->owner);
	if (why == NULL && full_refresh)
		why = "full_refresh was asked for";
	if (why == NULL)
	{
		refuse_if_strict(dataset, plan->why_not_incremental);
		if ((why = why_logs_fall_short(dataset, cursors)) == NULL)
			why = why_steps_fall_short(dataset, plan);
		if (why == NULL && dataset->policy == POLICY_AUTO)
			choice = cost_choose(dataset, cursors);
		if (why == NULL)
			why = choice.rebuilds ? choice.reason : maintain(dataset, flow, plan, cursors, tally);
		refuse_if_strict(dataset, why);
	}
	if (why == NULL)
	{
		refuse_if_strict(dataset, string_equal(tally->method, "partial") ? tally->reason : NULL);
		cost_note_changes(dataset, cursors, GetCurrentTimestamp() - start);
		tally->reason = tally->reason ? tally->reason : choice.reason;
		return;
	}

	start = GetCurrentTimestamp();
	if (!string_equal(dataset->signature, plan->signature))
		dataset->change_ms = 0;
	dataset->signature = rebuild(dataset, flow, plan, choice.rebuilds ? cursors : NIL, tally) ?
							 plan->signature :
							 NO_STATE;
	cost_note_rebuild(dataset, cursors, GetCurrentTimestamp() - start);
	tally->method = "full";
	tally->reason = why;
	dataset->rebuild_reason = NULL;

	/* What was built is right for this snapshot, but the log cannot take it on from there. */
	foreach_ptr(Cursor, cursor, cursors)
	{
		if (cursor_is_newer_than_snapshot(cursor))
			dataset->signature = OLD_SNAPSHOT;
	}
}

static void
count_difference(const NetRow *net, void *arg)
{
	int64 *counts = arg;

	counts[net->weight < 0] += Max(net->weight, -net->weight);
}

/* Compare the table with its plain query, byte for byte. */
void
view_compare(const Dataset *dataset, const Flow *flow, const ViewPlan *plan, int64 *missing,
			 int64 *extra)
{
	int64 counts[2] = {0, 0};
	Output output;

	output_begin(&output, dataset, flow, plan, CHECK_FILTER, NULL);
	output.netter = net_begin(output.target->desc, NULL);
	output.next = net_sink(output.netter);
	(void) read_result(&output, plan, false);
	(void) reconcile_put_stored(output.target, output.netter);
	net_finish(output.netter, count_difference, counts);
	checker_end(output.checker);
	*missing = counts[0];
	*extra = counts[1];
}
