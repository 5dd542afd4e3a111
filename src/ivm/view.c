/*
 * Refreshing a materialized view: from its changes if that can be done and is wanted, and else by a
 * rebuild.  The caller holds the dataset's lock and acts as its owner.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "capture/cursor.h"
#include "ivm/build.h"
#include "ivm/cost.h"
#include "ivm/output.h"
#include "ivm/plan/auxiliary.h"
#include "ivm/plan/indexes.h"
#include "ivm/rules/rules.h"
#include "ivm/step/state.h"
#include "ivm/view.h"
#include "util/budget.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/relation.h"

/* No plan has this signature, so the next refresh is full, for the dataset's rebuild_reason. */
#define NO_SIGNATURE "0"

typedef struct Replacement
{
	const Dataset *dataset;
	const Flow *flow;
	const ViewPlan *plan;
	Tally *tally;
} Replacement;

typedef struct Attempt
{
	Pass pass;
	Delta *delta;
	bool ran_out_of_time;
} Attempt;

static void
compute(void *arg)
{
	Attempt *attempt = arg;

	deltas_compute(&attempt->pass, attempt->delta);
}

static double
budget_ms(void *arg)
{
	const Attempt *attempt = arg;

	return cost_budget_ms(attempt->pass.dataset, attempt->pass.cursors);
}

/*
 * Compute the deltas and update the state, in a subtransaction.  Returns NULL; or the error that
 * the data or the budget caused, in which case nothing has changed.
 */
static ErrorData *
try_deltas(Attempt *work, Pass pass)
{
	Dataset *dataset = pass.dataset;
	int64 *counts = palloc(sizeof(int64) * dataset->state_count);
	ErrorData *error;

	memcpy(counts, dataset->state_rows, sizeof(int64) * dataset->state_count);
	pass.environment = create_queryEnv();
	*work = (Attempt){pass, delta_create(pass.plan->root->desc)};
	if (dataset->policy == POLICY_AUTO)
		work->ran_out_of_time = !budget_run(budget_ms, compute, work, &error);
	else
		error = attempt(compute, work);
	if (error == NULL)
		return NULL;
	dataset->state_rows = counts;
	tuplestore_end(work->delta->rows);
	return error;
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

/*
 * Refresh the view from its changes.  Returns NULL, or why it has to be rebuilt after all.
 *
 * Deltas can raise an error that the query would not: a join's term may pair rows that never met,
 * and a subquery is computed for rows that the query around it would have filtered first.
 */
static const char *
maintain(Dataset *dataset, const Flow *flow, const ViewPlan *plan, List *cursors, Tally *tally,
		 bool *ran_out_of_time)
{
	Attempt work;
	ErrorData *error = try_deltas(&work, (Pass){dataset, plan, cursors});
	bool is_applied;

	/* The error may have come from a row that came and went, which netting would remove. */
	if (error != NULL && work.pass.skipped_netting && !work.ran_out_of_time)
		error = try_deltas(&work, (Pass){dataset, plan, cursors, .nets_all_deltas = true});
	if (work.ran_out_of_time)
	{
		*ran_out_of_time = true;
		cost_note_overrun(dataset, cursors);
		return psprintf("working from the changes was given up, because %s", error->message);
	}
	if (error != NULL)
		return psprintf("working from the changes failed: %s", error->message);
	is_applied = delta_is_empty(work.delta) || output_apply(dataset, flow, plan, work.delta, tally);
	tuplestore_end(work.delta->rows);
	if (!is_applied)
		return "a row to be removed was not in the table";

	foreach_ptr(Cursor, cursor, cursors)
		tally->rows_in += backlog_rows(&cursor->backlog);
	if (tally->rows_in == 0 && !work.pass.has_changes && work.pass.why_partial == NULL)
		return NULL;
	pass_judge_windows(&work.pass, tally->inserted + tally->updated + tally->deleted);
	tally->method = work.pass.why_partial ? METHOD_PARTIAL : METHOD_INCREMENTAL;
	tally->reason = work.pass.why_partial;
	refuse_if_strict(dataset, work.pass.why_partial);
	if (tally->reason == NULL && OidIsValid(work.pass.table_read_whole))
	{
		tally->method = METHOD_PARTIAL;
		tally->reason = psprintf("the change reached so much of %s that all of it was read",
								 relation_name(work.pass.table_read_whole));
	}
	if (tally->reason == NULL && work.pass.rescanned_groups > 0)
		tally->reason = psprintf("rescanned " INT64_FORMAT " %s", work.pass.rescanned_groups,
								 work.pass.rescanned_groups == 1 ? "group" : "groups");
	if (tally->reason == NULL && work.pass.window_rows > 0)
		tally->reason =
			psprintf("computed " INT64_FORMAT " rows of a window again", work.pass.window_rows);
	return NULL;
}

/*
 * Return why the view must be built anew, or NULL.  Even the strict policy allows such a rebuild.
 */
static const char *
why_new(const Dataset *dataset, const ViewPlan *plan, List *cursors)
{
	if (dataset->signature == NULL)
		return dataset->last_refresh == 0 ? "first build" : "its definition changed";
	if (strcmp(dataset->signature, NO_SIGNATURE) == 0)
		return dataset->rebuild_reason ? dataset->rebuild_reason : "it had no state";
	if (!view_plan_fits(plan, dataset->signature) && strchr(dataset->signature, '/') == NULL)
		return "its steps have changed since dlt 0.1.0 built it";
	if (!view_plan_fits(plan, dataset->signature))
		return "a view, function, type or table that it uses changed";
	foreach_ptr(Cursor, cursor, cursors)
	{
		if (!cursor->reader->started)
			return cursor_why_not_started(cursor);
	}
	return NULL;
}

/*
 * Return why the change logs are incomplete (a TRUNCATE, a rewrite, lost capture), or any reason
 * for a rebuild that the dataset has noted.  NULL if they tell all that has changed.
 */
const char *
view_why_logs_are_incomplete(const Dataset *dataset, List *cursors)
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

/* Return why the steps cannot work from changes, or NULL if they can. */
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

/* Can the view's result change though no log shows it, as when it reads the clock? */
bool
view_changes_by_itself(const ViewPlan *plan)
{
	foreach_ptr(Step, step, plan->steps)
	{
		if (step->is_always || step->kind == STEP_CLOCK)
			return true;
	}
	return false;
}

static bool
rows_are_current(const Dataset *dataset, const ViewPlan *plan, List *cursors)
{
	if (view_changes_by_itself(plan))
		return false;
	foreach_ptr(Cursor, cursor, cursors)
	{
		if (backlog_rows(&cursor->backlog) > 0)
			return false;
	}
	return !why_new(dataset, plan, cursors) && !view_why_logs_are_incomplete(dataset, cursors);
}

/*
 * Is there nothing for a refresh to do, but perhaps to advance the cursors?  A short signature has
 * to be completed, or a change to the details would go unnoticed.
 */
bool
view_is_current(const Dataset *dataset, const ViewPlan *plan, List *cursors)
{
	return string_equal(dataset->signature, plan->signature) &&
		   rows_are_current(dataset, plan, cursors);
}

static void
replace_from_steps(void *arg)
{
	const Replacement *work = arg;

	output_replace(work->dataset, work->flow, work->plan, true, work->tally);
}

/*
 * Write the view's whole result from its steps.  Returns false after an error in the data, which
 * the plain query may not have: the steps' SQL lets a condition meet rows that a WITH item would
 * have kept from it.
 */
static bool
output_from_steps(const Dataset *dataset, const Flow *flow, const ViewPlan *plan, Tally *tally)
{
	Tally before = *tally;
	ErrorData *error = attempt(replace_from_steps, &(Replacement){dataset, flow, plan, tally});

	if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION)
		ReThrowError(error);
	if (error != NULL)
		*tally = before;
	return error == NULL;
}

/* Have the next refresh rebuild the view, whatever its policy.  The caller saves the dataset. */
void
view_forget_state(Dataset *dataset, const char *reason)
{
	dataset->signature = NO_SIGNATURE;
	dataset->rebuild_reason = pstrdup(reason);
}

/*
 * Rebuild the view's state and rows; see states_build() for changed_only.  If the steps fail, the
 * rows come from the plain query, and an error there is the user's.
 */
static void
rebuild(Dataset *dataset, const Flow *flow, const ViewPlan *plan, List *cursors, bool changed_only,
		Tally *tally)
{
	TimestampTz start = GetCurrentTimestamp();
	ErrorData *error = states_build(dataset, plan, changed_only ? cursors : NIL);

	if (error != NULL || plan->state_count == 0 || !output_from_steps(dataset, flow, plan, tally))
		output_replace(dataset, flow, plan, false, tally);
	cost_note_rebuild(dataset, cursors, GetCurrentTimestamp() - start);
	if (!view_plan_fits(plan, dataset->signature))
		dataset->overruns = 0;
	dataset->signature = plan->signature;
	dataset->rebuild_reason = NULL;
	if (error != NULL)
		view_forget_state(
			dataset, psprintf("it had no state, since a step failed where the query does not: %s",
							  error->message));

	/* What was built is right for this snapshot, but the log cannot take it on from there. */
	foreach_ptr(Cursor, cursor, cursors)
	{
		if (cursor_is_newer_than_snapshot(cursor))
			view_forget_state(dataset, cursor_why_newer_than_snapshot(cursor));
	}
}

/*
 * Choose the auxiliary views of a view that is about to be built anew.  Returns its plan without
 * them.
 */
static const ViewPlan *
choose_auxiliary_views(Dataset *dataset, const ViewPlan *plan)
{
	if (dataset->extracts != NIL)
	{
		dataset->extracts = NIL;
		plan = view_compile_for_rebuild(plan, dataset);
	}
	dataset->extracts = auxiliary_views_choose(plan->steps);
	return plan;
}

/*
 * Refresh a view, and say in the tally how.  The caller then advances the cursors and saves the
 * dataset.  If dataset->extracts, its list of auxiliary views, has changed, the plan is obsolete.
 */
void
view_refresh(Dataset *dataset, const Flow *flow, const ViewPlan *plan, List *cursors,
			 bool full_refresh, Tally *tally)
{
	const char *why = why_new(dataset, plan, cursors);
	bool is_by_cost = false;

	if (why == NULL)
		dataset->signature = plan->signature;
	if (!full_refresh && rows_are_current(dataset, plan, cursors))
		return;
	if (why != NULL || full_refresh)
		plan = choose_auxiliary_views(dataset, plan);

	/* Dropping an index, or defining an input again, makes for a new plan. */
	if (why != NULL || full_refresh || !plan->has_indexed_datasets)
		indexes_create_on_datasets(plan, dataset, false);
	unconstify(ViewPlan *, plan)->has_indexed_datasets = true;
	if (why == NULL && full_refresh)
		why = "full_refresh was asked for";
	if (why == NULL)
	{
		refuse_if_strict(dataset, plan->why_not_incremental);
		why = view_why_logs_are_incomplete(dataset, cursors);
		if (why == NULL)
			why = why_steps_fall_short(dataset, plan);
		if (why == NULL && dataset->policy == POLICY_AUTO)
		{
			why = cost_why_rebuild(dataset, cursors);
			is_by_cost = why != NULL;
		}
		if (why == NULL)
			why = maintain(dataset, flow, plan, cursors, tally, &is_by_cost);
		refuse_if_strict(dataset, why);
	}
	if (why == NULL)
	{
		cost_note_success(dataset, cursors);
		if (tally->reason == NULL && dataset->policy == POLICY_AUTO)
			tally->reason = cost_describe_change(cursors);
		return;
	}

	if (dataset->extracts != NIL)
		plan = view_compile_for_rebuild(plan, dataset);
	rebuild(dataset, flow, plan, cursors, is_by_cost, tally);
	tally->method = METHOD_FULL;
	tally->reason = why;
}
