/*
 * Taking a view's steps in order, each by its rule.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ivm/plan/top.h"
#include "ivm/rules/rules.h"
#include "util/compat.h"

static void
recompute_delta(Run *run, const Step *step, Delta *delta)
{
	bool must_run = step->is_always;

	foreach_ptr(Demand, demand, step->watched)
		must_run |= backlog_rows(&cursor_of(run->cursors, demand->relid)->backlog) > 0;
	if (!must_run)
		return;
	state_replace(run, step, delta);
	run_was_partial(run, step, step->reason);
}

static void
top_delta(Run *run, const Step *step, Delta *delta)
{
	state_replace(run, step, delta);
	if (step->limit < 0 && run->dataset->state_rows[step->state_number] > MANY_ROWS)
		run_was_partial(run, step, "it has OFFSET without LIMIT");
}

static void
step_delta(Run *run, const Step *step, Delta *delta)
{
	switch (step->kind)
	{
		case STEP_TABLE:
			break;
		case STEP_SELECT:
			select_delta(run, step, delta);
			break;
		case STEP_EXPAND:
			expand_delta(run, step, delta);
			break;
		case STEP_UNION:
		case STEP_OUTER_JOIN:
			union_delta(run, step, delta);
			break;
		case STEP_MATCH:
			match_delta(run, step, delta);
			break;
		case STEP_AGGREGATE:
			accumulate_delta(run, step, delta);
			break;
		case STEP_KEEP:
			keep_delta(run, step, delta);
			break;
		case STEP_RESCOPE:
			rescope_delta(run, step, delta);
			break;
		case STEP_TOP:
			top_delta(run, step, delta);
			break;
		case STEP_CLOCK:
			state_replace(run, step, delta);
			break;
		case STEP_RECOMPUTE:
			recompute_delta(run, step, delta);
			break;
	}
}

static bool
may_change(const Run *run, const Step *step)
{
	foreach_ptr(Step, input, step->inputs)
	{
		if (!delta_is_empty(run_delta(run, input)))
			return true;
	}
	return step->inputs == NIL;
}

/* Bring all state tables up to date, and put the last step's delta in result. */
void
deltas_compute(Run *run, Delta *result)
{
	run->deltas = palloc0(sizeof(Delta *) * list_length(run->plan->steps));
	foreach_ptr(Step, step, run->plan->steps)
		run->deltas[step->number] = step == run->plan->root ? result : delta_create(step->desc);
	foreach_ptr(Cursor, cursor, run->cursors)
	{
		if (backlog_rows(&cursor->backlog) > 0)
			table_deltas(run, cursor);
	}
	foreach_ptr(Step, step, run->plan->steps)
	{
		CHECK_FOR_INTERRUPTS();
		if (may_change(run, step))
			step_delta(run, step, run->deltas[step->number]);
		run->has_changes |= !delta_is_empty(run_delta(run, step));
	}
	foreach_ptr(Step, step, run->plan->steps)
	{
		if (step != run->plan->root)
			tuplestore_end(run->deltas[step->number]->rows);
	}
}

/* All the rows of a step that has state, from the present rows of its inputs. */
void
rules_compute_whole(Run *run, const Step *step, RowSink sink)
{
	switch (step->kind)
	{
		case STEP_AGGREGATE:
			accumulate_whole(run, step, sink);
			break;
		case STEP_KEEP:
			(void) run_query(run, ((Step *) linitial(step->inputs))->sql, step->desc, sink);
			break;
		case STEP_RESCOPE:
			rescope_whole(run, step, sink);
			break;
		case STEP_TOP:
			(void) run_query(run, top_sql(step), step->desc, sink);
			break;
		case STEP_CLOCK:
			(void) run_query(run, psprintf("SELECT %s", step->targets_sql), step->desc, sink);
			break;
		default:
			Assert(step->kind == STEP_RECOMPUTE);
			(void) query_run(step->query, NULL, sink);
			break;
	}
}
