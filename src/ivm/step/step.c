/*
 * Making steps, and working out what follows from their shape.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_oper.h"
#include "utils/lsyscache.h"

#include "ivm/step/expr.h"
#include "ivm/step/step.h"
#include "util/compat.h"
#include "util/walk.h"

/* Make a step whose columns have the types of the expressions. */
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

/* The steps whose columns the step's expressions read. */
List *
step_operands(const Step *step)
{
	if (step->kind == STEP_OUTER_JOIN)
		return step->sides;
	return step->kind == STEP_PARTITION_RECOMPUTE ? list_make1(linitial(step->inputs)) :
													step->inputs;
}

/* How many columns come before those of one of the step's operands. */
int
step_operand_offset(const Step *step, int operand)
{
	List *operands = step_operands(step);
	int offset = 0;

	for (int i = 0; i < operand; i++)
		offset += ((Step *) list_nth(operands, i))->desc->natts;
	return offset;
}

int
step_width(const Step *step)
{
	return step_operand_offset(step, list_length(step_operands(step)));
}

/* Which operand a column, counted from 0, belongs to. */
int
step_operand_of(const Step *step, int column)
{
	foreach_ptr(Step, operand, step_operands(step))
	{
		column -= operand->desc->natts;
		if (column < 0)
			return foreach_current_index(operand);
	}
	elog(ERROR, "a step refers to a column that it lacks");
	return -1;
}

Bitmapset *
step_operands_read(const Step *step, Node *node)
{
	Bitmapset *operands = NULL;

	foreach_node(Var, var, expr_vars(node))
		operands = bms_add_member(operands, step_operand_of(step, var->varattno - 1));
	return operands;
}

/* Does a step of this kind keep its rows in a state table? */
bool
step_has_state(const Step *step)
{
	switch (step->kind)
	{
		case STEP_TABLE:
		case STEP_SELECT:
		case STEP_EXPAND:
		case STEP_UNION:
		case STEP_OUTER_JOIN:
		case STEP_MATCH:
			return false;
		case STEP_AGGREGATE:
		case STEP_MATERIALIZE:
		case STEP_PARTITION_RECOMPUTE:
		case STEP_TOP:
		case STEP_CLOCK:
		case STEP_RECOMPUTE:
		case STEP_RECURSIVE:
		case STEP_WINDOW:
			return true;
	}
	pg_unreachable();
}

/* Are the step's rows the same at every refresh, as those of VALUES are?  It then has no delta. */
bool
step_is_constant(const Step *step)
{
	check_stack_depth();
	if (step->kind == STEP_TABLE || step->kind == STEP_CLOCK || step->is_always ||
		step->watched != NIL)
		return false;

	/* A recursion's inputs are not known while its term is being compiled. */
	if (step->kind == STEP_RECURSIVE && step->term == NULL)
		return false;
	foreach_ptr(Step, input, step->inputs)
	{
		if (!step_is_constant(input))
			return false;
	}
	return true;
}

/* Is the step the given RECURSIVE step, or made of that step's rows within its recursive term? */
bool
step_is_in_loop(const Step *step, const Step *recursive)
{
	return step == recursive || step->loop == recursive;
}

/* Is there a condition anywhere in the SQL for the step's rows, or in an auxiliary view there? */
bool
step_is_filtered(const Step *step)
{
	if (step->quals != NIL || step->is_auxiliary)
		return true;
	if (step_has_state(step))
		return false;
	foreach_ptr(Step, operand, step_operands(step))
	{
		if (step_is_filtered(operand))
			return true;
	}
	return false;
}

/* Can ordinary changes leave a group that has to be computed again from its rows? */
bool
step_may_rescan(const Step *step)
{
	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		if (accumulator->kind == ACCUMULATE_EXTREME || accumulator->kind == ACCUMULATE_OPAQUE)
			return true;
	}
	return false;
}

/* The step with state that this one only filters and projects, if there is one. */
const Step *
step_stored_in(const Step *step)
{
	while (step->kind == STEP_SELECT && list_length(step->inputs) == 1 &&
		   !expression_returns_set((Node *) step->targets))
		step = linitial(step->inputs);
	return step_has_state(step) ? step : NULL;
}

/* Return the column of step_stored_in() that an expression over the step's columns is, or NULL. */
Var *
step_stored_column(const Step *step, Node *value)
{
	const Step *stored = step_stored_in(step);

	if (stored == NULL)
		return NULL;
	for (; step != stored; step = linitial(step->inputs))
		value = expr_substitute(value, step->targets);
	value = expr_unlabeled(value);
	return IsA(value, Var) ? (Var *) value : NULL;
}

/* For each condition "column = expression" of a SELECT step, a list of the Var and the other. */
static List *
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
			Node *column = expr_unlabeled(list_nth(qual->args, side));

			if (IsA(column, Var))
				pairs = lappend(pairs,
								list_make2(column, expr_unlabeled(list_nth(qual->args, 1 - side))));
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
		if (linitial_node(Var, pair)->varattno == column + 1 &&
			bms_is_subset(step_operands_read(step, lsecond(pair)), inputs))
			return true;
	}
	return false;
}

/* Do the given inputs pick at most one row of another, which has a key? */
static bool
key_follows_from(const Step *step, List *equalities, int input, const Bitmapset *inputs)
{
	foreach_int(column, ((Step *) list_nth(step->inputs, input))->key)
	{
		if (!follows_from(step, equalities, step_operand_offset(step, input) + column, inputs))
			return false;
	}
	return true;
}

/* Do the other inputs of a SELECT step pick at most one row of this one? */
bool
step_joins_by_key(const Step *step, int input)
{
	Bitmapset *others =
		bms_del_member(bms_add_range(NULL, 0, list_length(step->inputs) - 1), input);

	return ((Step *) list_nth(step->inputs, input))->has_key &&
		   key_follows_from(step, step_equalities(step), input, others);
}

/* The output that shows a column or its equal, or -1. */
static int
output_showing(const Step *step, List *equalities, int column)
{
	foreach_ptr(Node, target, step->targets)
	{
		Var *var = (Var *) expr_unlabeled(target);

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

/*
 * Infer a SELECT step's key from functional dependencies.  A join's key is its inputs' keys, less
 * those of inputs of which the others pick at most one row.  The step has a key only if its targets
 * show all of those columns.
 */
static void
infer_key(Step *step)
{
	List *equalities = step_equalities(step);
	Bitmapset *remaining = bms_add_range(NULL, 0, list_length(step->inputs) - 1);
	List *key = NIL;

	if (expression_returns_set((Node *) step->targets))
		return;
	for (int i = list_length(step->inputs) - 1; i >= 0; i--)
	{
		Step *input = list_nth(step->inputs, i);
		int offset = step_operand_offset(step, i);

		if (!input->has_key)
			return;
		remaining = bms_del_member(remaining, i);
		if (key_follows_from(step, equalities, i, remaining))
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
step_select(List *inputs, List *quals, List *targets)
{
	Step *step = step_create(STEP_SELECT, inputs, targets);

	step->quals = quals;
	step->targets = targets;
	step->is_single = quals == NIL && !expression_returns_set((Node *) targets);
	foreach_ptr(Step, input, inputs)
		step->is_single &= input->is_single;
	infer_key(step);
	return step;
}

/* Make a UNION ALL of branches that have the same column types.  Nested unions are flattened. */
Step *
step_union(List *branches)
{
	List *inputs = NIL;

	foreach_ptr(Step, branch, branches)
		inputs =
			list_concat(inputs, branch->kind == STEP_UNION ? branch->inputs : list_make1(branch));
	return step_create(STEP_UNION, inputs, step_vars(linitial(branches), 0));
}

/* A step with the columns and the key of its first input, and then columns like the expressions. */
Step *
step_copying(StepKind kind, List *inputs, List *more)
{
	Step *first = linitial(inputs);
	Step *step = step_create(kind, inputs, list_concat(step_vars(first, 0), more));

	step->has_key = first->has_key;
	step->key = first->key;
	return step;
}

Step *
step_materialize(Step *input)
{
	Step *step = step_copying(STEP_MATERIALIZE, list_make1(input), NIL);

	step->is_single = input->is_single;
	return step;
}

/* Return a step that has the same rows in a state table: this one, or its materialization. */
Step *
step_stored(Step *step)
{
	return step_has_state(step) ? step : step_materialize(step);
}

Step *
step_clock(List *times)
{
	Step *step = step_create(STEP_CLOCK, NIL, times);

	step->targets = list_copy(times);
	step->is_single = step->has_key = true;
	return step;
}

/* Make a key that sorts a column by its type's default order, with nulls last. */
SortKey *
sort_key_create(Var *column, bool is_descending)
{
	SortKey *key = palloc(sizeof(SortKey));
	Oid less;
	Oid greater;

	*key = (SortKey){(Node *) column, makeNode(SortGroupClause)};
	get_sort_group_operators(column->vartype, true, true, true, &less, &key->clause->eqop, &greater,
							 &key->clause->hashable);
	key->clause->sortop = is_descending ? greater : less;
	return key;
}

/* Copy sort keys for a step whose operands have these columns; see expr_bind(). */
List *
sort_keys_bind(List *keys, List *columns)
{
	List *bound = NIL;

	foreach_ptr(SortKey, key, keys)
	{
		SortKey *own = palloc(sizeof(SortKey));

		*own = (SortKey){expr_bind(key->value, columns), key->clause};
		bound = lappend(bound, own);
	}
	return bound;
}
