/*
 * An inner join that is being put together.
 *
 * Inputs and conditions are collected for as long as possible, so that one step joins them all
 * and the server chooses the order.  An argument called "later" lists the expressions that are
 * still to be computed: the columns that they do not read are dropped.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "ivm/compile/join.h"
#include "ivm/compile/single.h"
#include "ivm/compile/table.h"
#include "util/compat.h"

#define MAX_SINGLES 5

InnerJoin *
join_create(Level *level, List *inputs, List *quals)
{
	InnerJoin *join = palloc(sizeof(InnerJoin));

	*join = (InnerJoin){level, list_copy(inputs), list_copy(quals)};
	return join;
}

InnerJoin *
join_of(Level *level, Rows *rows)
{
	return join_create(level, list_make1(rows), NIL);
}

List *
join_columns(const InnerJoin *join)
{
	List *columns = NIL;

	foreach_ptr(Rows, input, join->inputs)
		columns = list_concat(columns, input->columns);
	return columns;
}

/* Remove and return the conditions that read some of the columns and no others. */
List *
join_take_quals(InnerJoin *join, List *columns)
{
	List *taken = NIL;
	List *left = NIL;

	foreach_ptr(Node, qual, join->quals)
	{
		if (expr_vars(qual) != NIL && expr_reads_only(qual, columns))
			taken = lappend(taken, qual);
		else
			left = lappend(left, qual);
	}
	join->quals = left;
	return taken;
}

static bool
is_bare_table(const Step *step)
{
	while (step->kind == STEP_SELECT && step->quals == NIL && list_length(step->inputs) == 1)
		step = linitial(step->inputs);
	return step->kind == STEP_TABLE && step->quals == NIL;
}

/*
 * Can an index find some of the step's rows?  The server takes a join's condition to the indexes
 * under a subquery only if it can merge the subquery into the join. It cannot with a full join, or
 * with a UNION ALL that filters.
 */
static bool
can_look_up(const Step *step)
{
	if (step_has_state(step) || step_is_constant(step))
		return true;
	if ((step->kind == STEP_OUTER_JOIN && step->join_type == JOIN_FULL) ||
		expression_returns_set((Node *) step->targets))
		return false;
	foreach_ptr(Step, operand, step_operands(step))
	{
		if (step->kind == STEP_UNION && !is_bare_table(operand))
			return false;
		if (step->kind != STEP_UNION && !can_look_up(operand))
			return false;
	}
	return true;
}

/* The same rows, in a form in which an index can find some of them. */
Rows *
rows_for_lookups(Level *level, Rows *rows)
{
	return can_look_up(rows->step) ? rows : rows_materialized(level, rows);
}

/* The input that has all of an expression's columns, if it has any; else NULL. */
static Rows *
sole_input(const InnerJoin *join, Node *node)
{
	if (expr_vars(node) == NIL)
		return NULL;
	foreach_ptr(Rows, input, join->inputs)
	{
		if (expr_reads_only(node, input->columns))
			return input;
	}
	return NULL;
}

static void
replace_input(InnerJoin *join, const Rows *input, Rows *by)
{
	foreach_ptr(Rows, member, join->inputs)
	{
		if (member == input)
			lfirst(list_nth_cell(join->inputs, foreach_current_index(member))) = by;
	}
}

/* Store an input with a value that is computed from it, which the conditions then read. */
static void
materialize_with_value(InnerJoin *join, Rows *input, Node *value, List *targets)
{
	InnerJoin *own =
		join_create(join->level, list_make1(input), join_take_quals(join, input->columns));
	Var *var = level_new_var(join->level, value);
	List *columns;

	join->quals = (List *) expr_replace((Node *) join->quals, list_make1(value), list_make1(var));
	columns = vars_read(input->columns, (Node *) list_make2(join->quals, targets));
	replace_input(
		join, input,
		rows_materialized(join->level, join_project(own, lappend(list_copy(columns), value),
													lappend(list_copy(columns), var))));
}

static bool
follows_only_clock(const Step *step)
{
	foreach_ptr(Step, input, step->inputs)
	{
		if (!follows_only_clock(input))
			return false;
	}
	return step->inputs != NIL || step->kind == STEP_CLOCK || step_is_constant(step);
}

/* The input whose value, on that side of a condition, a threshold is compared with; or NULL. */
static Rows *
unstored_input(const InnerJoin *join, Node *qual, int side, Comparison *comparison)
{
	Rows *threshold;
	Rows *input;
	Node *value;

	if (!expr_is_comparison(qual, side, comparison))
		return NULL;
	input = sole_input(join, comparison->value);
	threshold = sole_input(join, comparison->other);
	if (input == NULL || threshold == NULL || input->step->is_single ||
		!threshold->step->is_single || follows_only_clock(threshold->step))
		return NULL;
	for (value = comparison->value; IsA(value, CollateExpr);)
		value = (Node *) ((CollateExpr *) value)->arg;
	return step_stored_column(input->step, expr_bind(value, input->columns)) ? NULL : input;
}

/*
 * When a threshold such as an average moves, an index finds the rows that it passed.  Users index
 * times of their own accord, but not every amount, so those go into a state table.  This stores one
 * value, if any is left to store.
 */
static bool
index_threshold(InnerJoin *join, List *targets)
{
	foreach_ptr(Node, qual, join->quals)
	{
		Comparison comparison;
		Rows *input = unstored_input(join, qual, 0, &comparison);

		if (input == NULL)
			input = unstored_input(join, qual, 1, &comparison);
		if (input == NULL)
			continue;
		materialize_with_value(join, input, comparison.value, targets);
		return true;
	}
	return false;
}

/* Planning takes long for a join of many inputs, so store those of one row a few at a time. */
static void
gather_singles(InnerJoin *join)
{
	InnerJoin *some = join_create(join->level, NIL, NIL);

	foreach_ptr(Rows, input, list_copy(join->inputs))
	{
		if (!input->step->is_single)
			continue;
		if (list_length(some->inputs) == MAX_SINGLES)
		{
			Rows *gathered =
				rows_materialized(join->level, join_collapse(some, join_columns(some)));

			join->inputs = lappend(list_difference_ptr(join->inputs, some->inputs), gathered);
			some->inputs = list_make1(gathered);
		}
		some->inputs = lappend(some->inputs, input);
	}
}

/*
 * Finish the join as a SELECT step that computes the targets, which the level then knows by the
 * Vars in columns.  The targets and conditions must have no subquery that depends on the row.
 */
Rows *
join_project(const InnerJoin *join, List *targets, List *columns)
{
	Level *level = join->level;
	InnerJoin *final = join_create(level, join->inputs, join->quals);
	List *steps = NIL;
	List *bound;
	int many = 0;

	targets = singles_hoist(final, targets);
	level_require_stable(level, (Node *) list_make2(final->quals, targets));
	for (int tries = list_length(final->quals); tries > 0; tries--)
	{
		if (!index_threshold(final, targets))
			break;
	}
	gather_singles(final);
	foreach_ptr(Rows, input, list_copy(final->inputs))
	{
		many += !input->step->is_single && !step_is_constant(input->step);
		if (input->step->kind == STEP_TABLE)
			replace_input(final, input, table_narrow(level, input, &final->quals, targets));
	}
	foreach_ptr(Rows, input, final->inputs)
		steps = lappend(steps, many > 1 ? rows_for_lookups(level, input)->step : input->step);

	bound = (List *) expr_bind((Node *) list_make2(final->quals, targets), join_columns(final));

	/* A step that would only hand on its one input is left out. */
	if (list_length(steps) == 1 && final->quals == NIL &&
		equal(lsecond(bound), step_vars(linitial(steps), 0)))
		return rows_create(level, linitial(steps), columns);
	return rows_create(level, step_select(steps, linitial(bound), lsecond(bound)), columns);
}

/* As join_project(), with a new Var for each target. */
Rows *
join_compute(const InnerJoin *join, List *targets)
{
	return join_project(join, targets, level_new_vars(join->level, targets));
}

/* As join_project(), with just the columns that are read later. */
Rows *
join_collapse(const InnerJoin *join, List *later)
{
	List *columns = vars_read(join_columns(join), (Node *) later);

	return join_project(join, columns, columns);
}

static void
move_inputs(InnerJoin *from, InnerJoin *to, Node *reader)
{
	foreach_ptr(Rows, input, list_copy(from->inputs))
	{
		if (vars_read(input->columns, reader) == NIL)
			continue;
		from->inputs = list_delete_ptr(from->inputs, input);
		to->inputs = lappend(to->inputs, input);
	}
}

/*
 * Take the inputs that an expression reads out of the join, with their conditions.  Their
 * neighbours, which are all inputs that conditions tie to them, come too if asked for, or if they
 * may be needed to connect them.
 */
InnerJoin *
join_split(InnerJoin *join, Node *reader, bool with_neighbours)
{
	InnerJoin *part = join_create(join->level, NIL, NIL);
	List *available = join_columns(join);
	int count = 0;

	move_inputs(join, part, reader);
	with_neighbours |= list_length(part->inputs) > 1;
	while (with_neighbours && count < list_length(part->inputs))
	{
		count = list_length(part->inputs);
		foreach_ptr(Node, qual, join->quals)
		{
			if (expr_reads_only(qual, available) && vars_read(join_columns(part), qual) != NIL)
				move_inputs(join, part, qual);
		}
	}
	part->quals = join_take_quals(join, join_columns(part));
	return part;
}

/* As join_split(), but returns the inputs joined. */
Rows *
join_take(InnerJoin *join, Node *reader, bool with_neighbours, List *later)
{
	InnerJoin *part = join_split(join, reader, with_neighbours);

	return join_collapse(part, list_make3(reader, join->quals, later));
}
