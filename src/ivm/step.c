/*
 * Making steps, and working out what follows from their shape.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "ivm/step.h"
#include "util/compat.h"
#include "util/walk.h"

/* The step's columns have the types of the expressions. */
Step *
step_create(StepKind kind, List *inputs, List *expressions)
{
	Step *step = palloc0(sizeof(Step));

	step->kind = kind;
	step->number = -1;
	step->inputs = inputs;
	step->desc = ExecTypeFromExprList(expressions);
	for (int i = 0; i < step->desc->natts; i++)
		snprintf(NameStr(TupleDescAttr(step->desc, i)->attname), NAMEDATALEN, "c%d", i + 1);
	return step;
}

/* References to the step's columns, for a reader that has offset columns before them. */
List *
step_vars(const Step *step, int offset)
{
	List *vars = NIL;

	for (int i = 0; i < step->desc->natts; i++)
	{
		Var *var = column_var(step->desc, i);

		var->varattno = var->varattnosyn = offset + i + 1;
		vars = lappend(vars, var);
	}
	return vars;
}

/* How many columns come before those of one of the step's inputs. */
int
step_input_offset(const Step *step, int input)
{
	int offset = 0;

	for (int i = 0; i < input; i++)
		offset += ((Step *) list_nth(step->inputs, i))->desc->natts;
	return offset;
}

/* Which input a column, counted from 0, belongs to; -1 for a function's. */
int
step_input_of(const Step *step, int column)
{
	foreach_ptr(Step, input, step->inputs)
	{
		if ((column -= input->desc->natts) < 0)
			return foreach_current_index(input);
	}
	return -1;
}

/* An anonymous record can be neither stored nor taken apart again by name. */
bool
step_is_storable(const Step *step)
{
	for (int i = 0; i < step->desc->natts; i++)
	{
		if (get_typtype(TupleDescAttr(step->desc, i)->atttypid) == TYPTYPE_PSEUDO)
			return false;
	}
	return true;
}

/* Such as VALUES: computed once, and never again. */
bool
step_is_constant(const Step *step)
{
	return step->kind == STEP_RECOMPUTE && !step->is_always && step->watched == NIL;
}

static Node *
strip_relabeling(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return node;
}

/* For each condition "column = expression" of a SELECT step, a list of the Var and the other. */
List *
step_equalities(const Step *step)
{
	List *pairs = NIL;

	foreach_ptr(OpExpr, qual, step->quals)
	{
		if (!IsA(qual, OpExpr) || list_length(qual->args) != 2 ||
			!op_mergejoinable(qual->opno, exprType(linitial(qual->args))))
			continue;
		for (int side = 0; side < 2; side++)
		{
			Node *column = strip_relabeling(list_nth(qual->args, side));

			if (IsA(column, Var))
				pairs = lappend(
					pairs, list_make2(column, strip_relabeling(list_nth(qual->args, 1 - side))));
		}
	}
	return pairs;
}

/* Is the column equal to something that comes from the given inputs alone? */
static bool
follows_from(const Step *step, List *equalities, int column, const Bitmapset *inputs)
{
	foreach_ptr(List, pair, equalities)
	{
		bool follows = linitial_node(Var, pair)->varattno == column + 1;

		foreach_node(Var, var, pull_var_clause(lsecond(pair), 0))
		{
			int input = step_input_of(step, var->varattno - 1);

			follows &= input >= 0 && bms_is_member(input, inputs);
		}
		if (follows)
			return true;
	}
	return false;
}

/* The output that shows a column or its equal, or -1. */
static int
output_showing(const Step *step, List *equalities, int column)
{
	foreach_ptr(Node, target, step->targets)
	{
		Var *var = (Var *) strip_relabeling(target);

		if (IsA(var, Var) && var->varattno == column + 1)
			return foreach_current_index(target);
		foreach_ptr(List, pair, equalities)
		{
			if (linitial_node(Var, pair)->varattno == column + 1 && equal(lsecond(pair), var))
				return foreach_current_index(target);
		}
	}
	return -1;
}

/* A join's key is its inputs' keys, less those of inputs that the others pick one row of. */
static void
infer_key(Step *step)
{
	List *equalities = step_equalities(step);
	Bitmapset *remaining = bms_add_range(NULL, 0, list_length(step->inputs) - 1);
	List *key = NIL;

	if (step->functions != NIL || expression_returns_set((Node *) step->targets))
		return;
	for (int i = list_length(step->inputs) - 1; i >= 0; i--)
	{
		Step *input = list_nth(step->inputs, i);
		int offset = step_input_offset(step, i);
		bool is_determined = true;

		if (!input->has_key)
			return;
		remaining = bms_del_member(remaining, i);
		foreach_int(column, input->key)
			is_determined &= follows_from(step, equalities, offset + column, remaining);
		if (is_determined)
			continue;
		remaining = bms_add_member(remaining, i);
		foreach_int(column, input->key)
			key = list_append_unique_int(key, output_showing(step, equalities, offset + column));
	}
	list_sort(key, list_int_cmp);
	step->has_key = !list_member_int(key, -1);
	step->key = step->has_key ? key : NIL;
}

Step *
step_select(List *inputs, List *functions, int width, List *quals, List *targets)
{
	Step *step = step_create(STEP_SELECT, inputs, targets);

	step->functions = functions;
	step->width = width;
	step->quals = quals;
	step->targets = targets;
	infer_key(step);
	return step;
}
