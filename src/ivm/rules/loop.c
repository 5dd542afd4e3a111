/*
 * Running the steps of a recursive term, round after round.
 *
 * Each round is a pass of its own over those steps, which take their usual rules.  In the first,
 * the term's other inputs have their deltas, and the recursion's rows are the stored ones and
 * unchanged. In each later round only those rows change.  Since the term is linear, no rule then
 * reads them other than from their delta, so the recursion's state need not be up to date.
 *
 * A chain of 10,000 rows takes as many rounds, so joins stay open from one to the next.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "ivm/join/estimate.h"
#include "ivm/join/order.h"
#include "ivm/rules/loop.h"
#include "ivm/step/choice.h"
#include "util/compat.h"

/* How many rows a round is taken to have, when the hops of its joins are put in order. */
#define ROWS_IN_ROUND 16

/* A SELECT or MATCH step, between rounds. */
typedef struct OpenJoin
{
	Joiner *joiner;
	ChainPlan plan;
	Chain *chain; /* or NULL */
	Delta *delta; /* of the present round */
} OpenJoin;

struct Loop
{
	Pass round; /* first, so that a rule can get from it to the loop */
	Pass *outer;
	const Step *recursive;
	List *steps;
	RowSink output;
	MemoryContext context;
	OpenJoin **joins; /* by step number */
};

static void
give_result(TupleTableSlot *row, void *join)
{
	RowSink sink = delta_sink(((OpenJoin *) join)->delta);

	sink.put(row, sink.arg);
}

static ChainPlan
plan_select(Joiner *joiner, const Step *step)
{
	JoinGraph *graph = graph_create(step->inputs, step->quals);
	int driver = 0;

	Assert(step->loop != NULL);
	while (!step_is_in_loop(list_nth(step->inputs, driver), step->loop))
		driver++;
	return (ChainPlan){graph->join, driver, graph_own_quals(graph, driver),
					   order_hops(joiner, graph, driver, ROWS_IN_ROUND, NULL), step->targets};
}

static OpenJoin *
open_join(Loop *loop, const Step *step)
{
	MemoryContext previous = MemoryContextSwitchTo(loop->context);
	OpenJoin *join = palloc0(sizeof(OpenJoin));

	join->joiner = joiner_begin(&loop->round, step);
	if (step->kind == STEP_MATCH)
		join->plan = plan_match(step, step->inputs);
	else
		join->plan = plan_select(join->joiner, step);
	MemoryContextSwitchTo(previous);
	return join;
}

/*
 * The rule for a step in the later rounds.  A join reuses its chain, which only the loop's rows
 * drive.
 */
static void
apply_in_round(Pass *round, const Step *step, Delta *delta)
{
	Loop *loop = (Loop *) round;
	OpenJoin *join;

	if ((step->kind != STEP_SELECT && step->kind != STEP_MATCH) ||
		expression_returns_set((Node *) step->targets))
	{
		loop->outer->apply_rule(round, step, delta);
		return;
	}
	if (loop->joins[step->number] == NULL)
		loop->joins[step->number] = open_join(loop, step);
	join = loop->joins[step->number];
	if (join->chain == NULL)
		join->chain = chain_begin(join->joiner, &join->plan, (RowSink){give_result, join});

	join->delta = delta;
	pass_stream(round, list_nth(step->inputs, join->plan.driver), chain_input(join->chain));

	/* The chain stays open for the next round, unless it must end to give its spooled rows. */
	if (choice(true) && !chain_holds_rows(join->chain))
		return;
	chain_end(join->chain);
	join->chain = NULL;
}

/* Give the round arrays in the current memory context, in which no step has changed. */
static void
begin_round(Loop *loop)
{
	int count = list_length(loop->outer->plan->steps);

	loop->round.deltas = palloc0(sizeof(Delta *) * count);
	loop->round.may_change = palloc0(sizeof(bool) * count);
	loop->round.why_partial = NULL;
}

/* Pass the term's delta to the output, and free the deltas that the round has made. */
static void
finish_round(Loop *loop, const Bitmapset *borrowed)
{
	Pass *round = &loop->round;
	Pass *outer = loop->outer;

	foreach_ptr(Step, step, loop->steps)
	{
		foreach_ptr(Step, input, step->inputs)
			round->may_change[step->number] |= round->may_change[input->number];
		if (round->may_change[step->number] && step_has_state(step))
			(void) pass_delta(round, step);
	}
	if (round->may_change[loop->recursive->term->number])
		round->apply_rule(round, loop->recursive->term,
						  delta_create_streaming(loop->recursive->term->desc, loop->output));

	for (int i = 0; i < list_length(outer->plan->steps); i++)
	{
		if (round->deltas[i] != NULL && !bms_is_member(i, borrowed))
			tuplestore_end(round->deltas[i]->rows);
	}
	if (OidIsValid(round->table_read_whole))
		outer->table_read_whole = round->table_read_whole;
	if (outer->why_partial == NULL && round->why_partial != NULL)
		outer->why_partial =
			MemoryContextStrdup(GetMemoryChunkContext(outer->deltas), round->why_partial);
}

/*
 * Run the first round.  The output, a sink of weighted rows, gets what the term now makes of the
 * recursion's stored rows, less what it made of them before.
 */
Loop *
loop_begin(Pass *pass, const Step *recursive, RowSink output)
{
	int count = list_length(pass->plan->steps);
	Loop *loop = palloc(sizeof(Loop));
	Bitmapset *borrowed = NULL;

	/*
	 * The rounds have a copy of the pass, which an error would lose.  So assume that they skip
	 * netting.
	 */
	pass->skipped_netting |= !pass->nets_all_deltas;
	*loop = (Loop){*pass, pass, recursive, NIL, output, CurrentMemoryContext};
	loop->joins = palloc0(sizeof(OpenJoin *) * count);
	loop->round.sizes = palloc0(sizeof(StepSize) * count);
	foreach_ptr(Step, step, pass->plan->steps)
	{
		if (step->loop == recursive)
			loop->steps = lappend(loop->steps, step);
	}

	begin_round(loop);
	foreach_ptr(Step, input, recursive->inputs)
	{
		loop->round.deltas[input->number] = pass_delta(pass, input);
		loop->round.may_change[input->number] = !delta_is_empty(pass->deltas[input->number]);
		borrowed = bms_add_member(borrowed, input->number);
	}
	finish_round(loop, borrowed);
	loop->round.apply_rule = apply_in_round;
	return loop;
}

/*
 * Pass what the term makes of a delta of the recursion's rows to the output, and free that delta.
 * Returns whether that took reading a large source whole.  Call in a short-lived memory context.
 */
bool
loop_run(Loop *loop, Delta *rows)
{
	begin_round(loop);
	loop->round.environment = create_queryEnv();
	loop->round.deltas[loop->recursive->number] = rows;
	loop->round.may_change[loop->recursive->number] = !delta_is_empty(rows);
	finish_round(loop, NULL);
	return loop->round.why_partial != NULL;
}

void
loop_end(Loop *loop)
{
	foreach_ptr(Step, step, loop->steps)
	{
		OpenJoin *join = loop->joins[step->number];

		if (join == NULL)
			continue;
		if (join->chain != NULL)
			chain_end(join->chain);
		joiner_end(join->joiner);
	}
}
