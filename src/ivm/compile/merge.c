/*
 * Merging steps that need not be apart.
 *
 * Each step costs a query and a copy of its delta, so a SELECT step takes over the work of one that
 * is its only input and has no other reader.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "ivm/compile/merge.h"
#include "ivm/step/expr.h"
#include "util/compat.h"

static List *
steps_read(const Step *step)
{
	return list_concat_copy(step->sides, step->inputs);
}

static void
add_in_order(List **steps, Step *step)
{
	check_stack_depth();
	if (list_member_ptr(*steps, step))
		return;
	foreach_ptr(Step, input, steps_read(step))
		add_in_order(steps, input);
	*steps = lappend(*steps, step);
	if (step->term != NULL)
		add_in_order(steps, step->term);
}

/* Each after its inputs, and numbered so. */
List *
steps_in_order(Step *root)
{
	List *steps = NIL;

	add_in_order(&steps, root);
	foreach_ptr(Step, step, steps)
		step->number = foreach_current_index(step);
	return steps;
}

/* A COLLATE clause is stronger within an expression than in a column that it passes through. */
static bool
can_merge(const Step *input)
{
	return input->kind == STEP_SELECT && !expression_returns_set((Node *) input->targets) &&
		   expr_find((Node *) input->targets, T_CollateExpr) == NIL;
}

void
steps_merge(Step *root)
{
	List *steps = steps_in_order(root);
	int *readers = palloc0(sizeof(int) * list_length(steps));

	foreach_ptr(Step, step, steps)
	{
		foreach_ptr(Step, input, steps_read(step))
			readers[input->number]++;
	}
	foreach_ptr(Step, step, steps)
	{
		Step *input = list_length(step->inputs) == 1 ? linitial(step->inputs) : NULL;

		if (step->kind != STEP_SELECT || input == NULL || readers[input->number] > 1 ||
			!can_merge(input))
			continue;
		step->inputs = input->inputs;
		step->quals = list_concat_copy(
			input->quals, (List *) expr_substitute((Node *) step->quals, input->targets));
		step->targets = (List *) expr_substitute((Node *) step->targets, input->targets);
	}
}
