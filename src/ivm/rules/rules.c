/*
 * Taking a view's steps in order, each by its rule.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ivm/plan/top.h"
#include "ivm/rules/rules.h"
#include "util/compat.h"

static void
recompute_delta(Pass *pass, const Step *step, Delta *delta)
{
	bool must_run = step->is_always;

	foreach_ptr(Demand, demand, step->watched)
		must_run |= backlog_rows(&cursor_of(pass->cursors, demand->relid)->backlog) > 0;
	if (!must_run)
		return;
	stored_replace(pass, step, delta);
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
		case STEP_TOP:
			top_delta(pass, step, delta);
			break;
		case STEP_CLOCK:
			stored_replace(pass, step, delta);
			break;
		case STEP_RECOMPUTE:
			recompute_delta(pass, step, delta);
			break;
	}
}

static bool
may_change(const Pass *pass, const Step *step)
{
	foreach_ptr(Step, input, step->inputs)
	{
		if (!delta_is_empty(pass_delta(pass, input)))
			return true;
	}
	return step->inputs == NIL;
}

/* Bring all state tables up to date, and put the last step's delta in result. */
void
deltas_compute(Pass *pass, Delta *result)
{
	pass->deltas = palloc0(sizeof(Delta *) * list_length(pass->plan->steps));
	foreach_ptr(Step, step, pass->plan->steps)
		pass->deltas[step->number] = step == pass->plan->root ? result : delta_create(step->desc);
	foreach_ptr(Cursor, cursor, pass->cursors)
	{
		if (backlog_rows(&cursor->backlog) > 0)
			table_deltas(pass, cursor);
	}
	foreach_ptr(Step, step, pass->plan->steps)
	{
		CHECK_FOR_INTERRUPTS();
		if (may_change(pass, step))
			step_delta(pass, step, pass->deltas[step->number]);
		pass->has_changes |= !delta_is_empty(pass_delta(pass, step));
	}
	foreach_ptr(Step, step, pass->plan->steps)
	{
		if (step != pass->plan->root)
			tuplestore_end(pass->deltas[step->number]->rows);
	}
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
			(void) pass_query(pass, ((Step *) linitial(step->inputs))->sql, step->desc, sink);
			break;
		case STEP_RESCOPE:
			rescope_whole(pass, step, sink);
			break;
		case STEP_TOP:
			(void) pass_query(pass, top_sql(step), step->desc, sink);
			break;
		case STEP_CLOCK:
			(void) pass_query(pass, psprintf("SELECT %s", step->targets_sql), step->desc, sink);
			break;
		default:
			Assert(step->kind == STEP_RECOMPUTE);
			(void) query_run(step->query, NULL, sink);
			break;
	}
}
