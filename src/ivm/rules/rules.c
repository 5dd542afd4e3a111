/*
 * Taking a view's steps in order, each by its rule.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ivm/plan/top.h"
#include "ivm/rules/rules.h"
#include "ivm/rules/runaway.h"
#include "ivm/step/sql.h"
#include "ivm/window/window.h"
#include "util/budget.h"
#include "util/compat.h"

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

static void
top_delta(Pass *pass, const Step *step, Delta *delta)
{
	stored_replace(pass, step, delta);
	if (step->limit < 0 && pass->dataset->state_rows[step->state_number] > MANY_ROWS)
		pass_was_partial(pass, step, "it has OFFSET without LIMIT");
}

static void
step_delta(Pass *pass, const Step *step, Delta *delta)
{
	switch (step->kind)
	{
		case STEP_TABLE:
			table_delta(pass, step, delta);
			break;
		case STEP_SELECT:
			select_delta(pass, step, delta);
			break;
		case STEP_EXPAND:
			expand_delta(pass, step, delta);
			break;
		case STEP_UNION:
		case STEP_OUTER_JOIN:
			union_delta(pass, step, delta);
			break;
		case STEP_MATCH:
			match_delta(pass, step, delta);
			break;
		case STEP_AGGREGATE:
			accumulate_delta(pass, step, delta);
			break;
		case STEP_KEEP:
			keep_delta(pass, step, delta);
			break;
		case STEP_RESCOPE:
			rescope_delta(pass, step, delta);
			break;
		case STEP_WINDOW:
			window_delta(pass, step, delta);
			break;
		case STEP_TOP:
			top_delta(pass, step, delta);
			break;
		case STEP_CLOCK:
			stored_replace(pass, step, delta);
			break;
		case STEP_RECOMPUTE:
			recompute_delta(pass, step, delta);
			break;
		case STEP_RECURSIVE:
			recursion_delta(pass, step, delta);
			break;
	}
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
		/* Opening state costs more than storing a delta, unless the rule can take a stream. */
		if (pass->may_change[input->number] && step_has_state(step) && step->kind != STEP_AGGREGATE)
			(void) pass_delta(pass, input);
		if (pass->may_change[input->number])
			return true;
	}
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

/* All the rows of a step that has state, from the present rows of its inputs. */
void
rules_compute_whole(Pass *pass, const Step *step, RowSink sink)
{
	switch (step->kind)
	{
		case STEP_AGGREGATE:
			accumulate_whole(pass, step, sink);
			break;
		case STEP_KEEP:
			(void) pass_query(pass, sql_for_step(linitial(step->inputs)), step->desc, sink);
			break;
		case STEP_RESCOPE:
			rescope_whole(pass, step, sink);
			break;
		case STEP_WINDOW:
			window_whole(pass, step, sink);
			break;
		case STEP_TOP:
			(void) pass_query(pass, top_sql(step), step->desc, sink);
			break;
		case STEP_CLOCK:
			(void) pass_query(pass, psprintf("SELECT %s", step->targets_sql), step->desc, sink);
			break;
		case STEP_RECURSIVE:
			recursion_whole(pass, step, sink);
			break;
		default:
			Assert(step->kind == STEP_RECOMPUTE);
			(void) query_run(step->query, NULL, runaway_guard(pass, step, sink));
			break;
	}
}
