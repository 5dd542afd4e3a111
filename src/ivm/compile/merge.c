/*
 * Merging steps that need not be apart.
 *
 * Each step costs a copy of its delta, so a SELECT step takes over the work of one that is its only
 * input and has no other reader.  It also takes in the inputs of such a join, so that the hops of
 * both are put in order together.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "ivm/compile/failure.h"
#include "ivm/compile/merge.h"
#include "ivm/step/expr.h"
#include "util/compat.h"

/* Putting the hops of a join in order takes time by the cube of their number. */
#define MAX_MERGED_INPUTS 32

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

/* Sort the steps topologically, each after its inputs, and number them in that order. */
List *
steps_in_order(Step *root)
{
	List *steps = NIL;

	add_in_order(&steps, root);
	foreach_ptr(Step, step, steps)
		step->number = foreach_current_index(step);
	return steps;
}

/* What each column that the step reads becomes, once it reads the inputs of one input instead. */
static List *
merged_columns(const Step *step, int merged)
{
	List *columns = NIL;
	int offset = 0;

	foreach_ptr(Step, input, step->inputs)
	{
		bool is_merged = foreach_current_index(input) == merged;

		columns = list_concat(columns, is_merged ?
										   (List *) expr_shifted((Node *) input->targets, offset) :
										   step_vars(input, offset));
		offset += is_merged ? step_width(input) : input->desc->natts;
	}
	return columns;
}

/*
 * Could a condition fail once the input is merged?  It may then meet rows that the input's join
 * drops.
 */
static bool
has_guarded_condition(const Step *step, int merged)
{
	List *columns = merged_columns(step, merged);

	foreach_ptr(Node, qual, step->quals)
	{
		if (bms_is_member(merged, step_operands_read(step, qual)) &&
			expr_may_fail(expr_substitute(qual, columns)))
			return true;
	}
	return false;
}

/*
 * Does the step give a null constant of a domain?  Within an expression's SQL, that would be cast
 * to the domain, which may refuse it.
 */
static bool
pads_domain(const Step *step)
{
	foreach_ptr(Node, target, step->targets)
	{
		if (IsA(target, Const) && ((Const *) target)->constisnull &&
			get_typtype(exprType(target)) == TYPTYPE_DOMAIN)
			return true;
	}
	return false;
}

static bool
can_merge(const Step *step, int merged)
{
	const Step *input = list_nth(step->inputs, merged);
	bool is_join = list_length(input->inputs) > 1;

	/* A COLLATE clause is stronger within an expression than in a column that it passes through. */
	if (input->kind != STEP_SELECT || expression_returns_set((Node *) input->targets) ||
		expr_find((Node *) input->targets, T_CollateExpr) != NIL || pads_domain(input) ||
		(is_join && has_guarded_condition(step, merged)))
		return false;
	if (list_length(step->inputs) == 1)
		return true;

	/* A change of a threshold runs a query, which should not be larger than it has to be. */
	foreach_ptr(Step, part, input->inputs)
	{
		if (part->is_single)
			return false;
	}
	return is_join && list_length(step->inputs) + list_length(input->inputs) <= MAX_MERGED_INPUTS &&
		   step_width(step) + step_width(input) <= MaxHeapAttributeNumber;
}

static void
merge_input(Step *step, int merged)
{
	const Step *input = list_nth(step->inputs, merged);
	List *columns = merged_columns(step, merged);

	step->quals =
		list_concat((List *) expr_shifted((Node *) input->quals, step_operand_offset(step, merged)),
					(List *) expr_substitute((Node *) step->quals, columns));
	step->targets = (List *) expr_substitute((Node *) step->targets, columns);
	step->inputs = list_concat(list_concat(list_copy_head(step->inputs, merged), input->inputs),
							   list_copy_tail(step->inputs, merged + 1));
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
		if (step->kind != STEP_SELECT)
			continue;

		/* Go backwards, since a merge moves the inputs after it. */
		for (int i = list_length(step->inputs) - 1; i >= 0; i--)
		{
			if (readers[((Step *) list_nth(step->inputs, i))->number] == 1 && can_merge(step, i))
				merge_input(step, i);
		}
	}
}
