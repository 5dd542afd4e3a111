/*
 * Taking a view's steps in order, each by its rule.
 *
 * A rule computes a step's delta from the deltas of its inputs.  For a step with state it also
 * updates that state, and can compute it from scratch.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ivm/plan/top.h"
#include "ivm/rules/rules.h"
#include "ivm/rules/runaway.h"
#include "ivm/step/sql.h"
#include "ivm/step/state.h"
#include "ivm/window/index.h"
#include "ivm/window/window.h"
#include "util/budget.h"
#include "util/compat.h"

/* The callbacks for one kind of step. */
typedef struct StepRule
{
	/* Put the step's delta in the given one, and bring any state up to date. */
	void (*compute_delta)(Pass *pass, const Step *step, Delta *delta);

	/* Give all rows of the state, from the present rows of the inputs.  NULL without state. */
	void (*compute_whole)(Pass *pass, const Step *step, RowSink sink);

	/* Make the indexes that compute_delta finds rows of the state by.  NULL if it needs none. */
	void (*index_state)(const Step *step);
} StepRule;

/* Run the step's query again if a table under it has changed, or if no log could tell. */
static void
recompute_delta(Pass *pass, const Step *step, Delta *delta)
{
	bool must_run = step->is_always;

	foreach_ptr(Demand, demand, step->watched)
		must_run |= backlog_rows(&cursor_of(pass->cursors, demand->relid)->backlog) > 0;
	if (!must_run)
		return;
	budget_pause();
	stored_replace(pass, step, delta);
	budget_resume();
	pass_was_partial(pass, step, step->reason);
}

/* Read the first rows of the stored input again, and compare them with the state. */
static void
top_delta(Pass *pass, const Step *step, Delta *delta)
{
	stored_replace(pass, step, delta);
	if (step->limit < 0 && pass->dataset->state_rows[step->state_number] > MANY_ROWS)
		pass_was_partial(pass, step, "it has OFFSET without LIMIT");
}

static void
materialize_whole(Pass *pass, const Step *step, RowSink sink)
{
	(void) pass_query(pass, sql_for_step(linitial(step->inputs)), step->desc, sink);
}

static void
top_whole(Pass *pass, const Step *step, RowSink sink)
{
	(void) pass_query(pass, top_sql(step), step->desc, sink);
}

static void
clock_whole(Pass *pass, const Step *step, RowSink sink)
{
	(void) pass_query(pass, psprintf("SELECT %s", step->targets_sql), step->desc, sink);
}

static void
recompute_whole(Pass *pass, const Step *step, RowSink sink)
{
	(void) query_run(step->query, NULL, runaway_guard(pass, step, sink));
}

static void
index_by_key(const Step *step)
{
	(void) state_indexed_target(step);
}

static const StepRule step_rules[] = {
	[STEP_TABLE] = {table_delta},
	[STEP_SELECT] = {select_delta},
	[STEP_EXPAND] = {expand_delta},
	[STEP_UNION] = {union_delta},
	[STEP_OUTER_JOIN] = {union_delta},
	[STEP_MATCH] = {match_delta},
	[STEP_AGGREGATE] = {accumulate_delta, accumulate_whole, index_by_key},
	[STEP_MATERIALIZE] = {materialize_delta, materialize_whole, index_by_key},
	[STEP_PARTITION_RECOMPUTE] = {partition_recompute_delta, partition_recompute_whole,
								  index_by_key},
	[STEP_TOP] = {top_delta, top_whole},
	[STEP_CLOCK] = {stored_replace, clock_whole},
	[STEP_RECOMPUTE] = {recompute_delta, recompute_whole},
	[STEP_RECURSIVE] = {recursion_delta, recursion_whole, recursion_index_state},
	[STEP_WINDOW] = {window_delta, window_whole, window_indexes_ensure},
};

static const StepRule *
rule_of(const Step *step)
{
	Assert((size_t) step->kind < lengthof(step_rules));
	Assert(step_has_state(step) == (step_rules[step->kind].compute_whole != NULL));
	return &step_rules[step->kind];
}

static void
step_delta(Pass *pass, const Step *step, Delta *delta)
{
	rule_of(step)->compute_delta(pass, step, delta);
}

/* Can the step have a delta?  Its inputs with state have had their turn. */
static bool
may_change(Pass *pass, const Step *step)
{
	if (step->kind == STEP_TABLE)
		return backlog_rows(&cursor_of(pass->cursors, step->relid)->backlog) > 0;

	/* The rule of a recursion runs the steps of its loop. */
	if (step->loop != NULL)
		return false;

	foreach_ptr(Step, input, step->inputs)
	{
		/*
		 * Opening a state costs more than storing a delta, so first see whether the input's delta
		 * is empty; pass_delta() updates may_change.  An aggregate is exempt, since it takes its
		 * input as a stream and opens nothing until a row comes.
		 */
		if (pass->may_change[input->number] && step_has_state(step) && step->kind != STEP_AGGREGATE)
			(void) pass_delta(pass, input);
		if (pass->may_change[input->number])
			return true;
	}

	/* CLOCK and RECOMPUTE steps have no inputs, and their rules find out for themselves. */
	return step->inputs == NIL && step_has_state(step);
}

/* Bring all state tables up to date, and put the last step's delta in result. */
void
deltas_compute(Pass *pass, Delta *result)
{
	int count = list_length(pass->plan->steps);

	pass->deltas = palloc0(sizeof(Delta *) * count);
	pass->may_change = palloc0(sizeof(bool) * count);
	pass->apply_rule = step_delta;

	foreach_ptr(Step, step, pass->plan->steps)
	{
		CHECK_FOR_INTERRUPTS();
		pass->may_change[step->number] = may_change(pass, step);
		if (!pass->may_change[step->number])
			continue;
		if (step == pass->plan->root)
		{
			step_delta(pass, step, result);
			pass->has_changes |= !delta_is_empty(result);
		}
		else if (step_has_state(step))
			pass->has_changes |= !delta_is_empty(pass_delta(pass, step));
	}
	pass_end(pass);
}

/* Give all the rows of a step that has state, from the present rows of its inputs. */
void
rules_compute_whole(Pass *pass, const Step *step, RowSink sink)
{
	Assert(step_has_state(step));
	rule_of(step)->compute_whole(pass, step, sink);
}

/* Make the indexes that a step's own rule needs on its state, unless they exist. */
void
rules_index_state(const Step *step)
{
	const StepRule *rule = rule_of(step);

	if (rule->index_state != NULL)
		rule->index_state(step);
}
