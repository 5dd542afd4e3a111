/*
 * What a view's steps look rows up by.
 *
 * A join looks up one input by the changed rows of another, a rescan looks up its groups, and a
 * threshold the rows that it passed.  Each such value is followed down to the tables it comes from.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "ivm/step/band.h"
#include "ivm/step/expr.h"
#include "ivm/step/lookups.h"
#include "ivm/step/period.h"
#include "ivm/step/sizes.h"
#include "util/compat.h"
#include "util/sorter.h"
#include "util/walk.h"

static bool
reads_just(const Step *step, Node *value, int operand)
{
	return bms_equal(step_operands_read(step, value), bms_make_singleton(operand));
}

/* As lookups_of_values(), for values over the step's operands.  Each operand takes its own. */
static List *
follow_to_operands(const Step *step, List *values)
{
	List *lookups = NIL;

	foreach_ptr(Step, operand, step_operands(step))
	{
		int offset = step_operand_offset(step, foreach_current_index(operand));
		List *own = NIL;

		foreach_ptr(Node, value, values)
		{
			if (reads_just(step, value, foreach_current_index(operand)))
				own = lappend(own, expr_shifted(value, -offset));
		}
		lookups = list_concat(lookups, lookups_of_values(operand, own));
	}
	return lookups;
}

/*
 * May the expression fail for some row?  It is then unfit for an index, which computes it also for
 * the rows that the query filters out first.
 */
static bool
may_reject_rows(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, CoerceViaIO) && TypeCategory(exprType(node)) != TYPCATEGORY_STRING)
		return true;
	if (IsA(node, OpExpr) && strchr("/%", get_opname(((OpExpr *) node)->opno)[0]) != NULL &&
		contain_var_clause(llast(((OpExpr *) node)->args)))
		return true;
	return expression_tree_walker(node, may_reject_rows, arg);
}

static bool
can_be_indexed(const Step *step, Node *key)
{
	foreach_node(Var, var, expr_vars(key))
	{
		if (var->varattno == 0)
			return false;
	}
	return type_is_sortable(exprType(key)) &&
		   (IsA(key, Var) || (step->kind == STEP_TABLE && !contain_mutable_functions(key) &&
							  !expression_returns_set(key) && !may_reject_rows(key, NULL)));
}

static List *
lookup_in(const Step *step, List *keys)
{
	Lookup *lookup = palloc0(sizeof(Lookup));

	lookup->step = step;
	foreach_ptr(Node, key, keys)
	{
		if (can_be_indexed(step, expr_unlabeled(key)))
			lookup->keys = list_append_unique(lookup->keys, expr_unlabeled(key));
	}
	return lookup->keys != NIL ? list_make1(lookup) : NIL;
}

/*
 * Follow values over a step's own columns down to the tables and states that they come from, and
 * return a Lookup for each of those.
 */
List *
lookups_of_values(const Step *step, List *values)
{
	List *lookups = NIL;
	List *passed = NIL;

	check_stack_depth();
	if (values == NIL || step_is_constant(step))
		return NIL;
	switch (step->kind)
	{
		case STEP_TABLE:
			return lookup_in(step, (List *) expr_substitute((Node *) values, step->targets));
		case STEP_SELECT:
			return follow_to_operands(step,
									  (List *) expr_substitute((Node *) values, step->targets));
		case STEP_OUTER_JOIN:
			return follow_to_operands(step, values);
		case STEP_UNION:
			foreach_ptr(Step, input, step->inputs)
				lookups = list_concat(lookups, lookups_of_values(input, values));
			return lookups;
		case STEP_MATCH:
		case STEP_EXPAND:
			foreach_ptr(Node, value, values)
			{
				if (expr_reads_only(value, step_vars(linitial(step->inputs), 0)))
					passed = lappend(passed, value);
			}
			return lookups_of_values(linitial(step->inputs), passed);
		default:
			return step->is_single ? NIL : lookup_in(step, values);
	}
}

/* Could the right indexes find the step's rows by these values? */
bool
lookups_are_possible(const Step *step, List *values)
{
	return step_is_constant(step) || step_stored_in(step) != NULL ||
		   lookups_of_values(step, values) != NIL;
}

/* The step's comparisons that have a value of one operand alone on a side, as seen from that side.
 */
static List *
comparisons_of(const Step *step, int operand)
{
	List *comparisons = NIL;

	for (int i = 0; i < 2 * list_length(step->quals); i++)
	{
		Comparison *comparison = palloc(sizeof(Comparison));

		if (expr_is_comparison(list_nth(step->quals, i / 2), i % 2, comparison) &&
			reads_just(step, comparison->value, operand))
			comparisons = lappend(comparisons, comparison);
	}
	return comparisons;
}

/* The values that are compared with something of another operand, in equalities or otherwise. */
static List *
compared_values(const Step *step, List *comparisons, int other, bool by_equality)
{
	List *values = NIL;

	foreach_ptr(Comparison, comparison, comparisons)
	{
		if ((comparison->strategy == BTEqualStrategyNumber) == by_equality &&
			reads_just(step, comparison->other, other))
			values = list_append_unique(values, comparison->value);
	}
	return values;
}

/*
 * Add a column that is searched by range to the lookup in the same table, as its last key.  Keys
 * that are periods of that column give way to it.  If there is no such lookup, append the column's.
 */
static List *
add_period(List *lookups, Lookup *of_column)
{
	Node *column = linitial(of_column->keys);

	foreach_ptr(Lookup, lookup, lookups)
	{
		if (lookup->step != of_column->step || list_member(lookup->keys, column))
			continue;
		lookup->period = list_make1(column);
		foreach_ptr(Node, key, lookup->keys)
		{
			if (equal(period_column(key), column))
				lookup->period = lappend(lookup->period, key);
		}
		lookup->keys = lappend(list_difference(lookup->keys, lookup->period), column);
		return lookups;
	}
	return lappend(lookups, of_column);
}

/* Return the lookups by which one operand of a join is found from the others that can change. */
List *
lookups_of_operand(const Step *step, int operand)
{
	List *comparisons = comparisons_of(step, operand);
	List *lookups = NIL;
	List *ranges = NIL;
	bool has_equality = false;

	foreach_ptr(Step, other, step_operands(step))
	{
		int i = foreach_current_index(other);
		List *values = compared_values(step, comparisons, i, true);

		if (i == operand || step_is_constant(other))
			continue;
		has_equality |= values != NIL;
		lookups = list_concat(lookups, follow_to_operands(step, values));
		if (!other->is_single)
			ranges = list_concat(ranges, compared_values(step, comparisons, i, false));
	}
	if (!has_equality)
		return follow_to_operands(step, ranges);

	/* An extreme that moves passes a range of its key's rows. */
	if (step->has_extreme && operand == 0)
	{
		foreach_ptr(Lookup, by_range,
					follow_to_operands(step, compared_values(step, comparisons, 1, false)))
			lookups = add_period(lookups, by_range);
	}
	return lookups;
}

static bool
are_short(List *values)
{
	foreach_ptr(Node, value, values)
	{
		if (value_size(exprType(value), exprTypmod(value)) != VALUE_SHORT)
			return false;
	}
	return true;
}

/*
 * For a trail of one leaf that at least so many inequalities tie to the stored rows: how one of the
 * two is looked up by the keys and then the compared values.  Else NIL.
 *
 * Only the first value limits an index scan.  Changes mostly come at the high end, so one that has
 * a lower bound is put first.
 */
List *
lookups_of_ranges(const Step *trail, int operand, int fewest)
{
	List *comparisons = comparisons_of(trail, operand);
	List *bounds = NIL;
	List *keys = compared_values(trail, comparisons, 1 - operand, true);
	List *lookups;

	if (list_length(trail->inputs) != 2)
		return NIL;
	foreach_ptr(Comparison, comparison, comparisons)
	{
		if (compared_values(trail, list_make1(comparison), 1 - operand, false) == NIL)
			continue;
		if (comparison_is_greater(comparison))
			bounds = lcons(comparison->value, bounds);
		else
			bounds = lappend(bounds, comparison->value);
	}
	if (list_length(bounds) < fewest)
		return NIL;
	if (operand == 1 && !are_short(bounds))
		return NIL;

	/* State gets no B-tree on a key that may be long, so the bounds need one of their own. */
	lookups = follow_to_operands(trail, keys);
	if (lookups == NIL || (operand == 1 && !are_short(keys)))
		return list_concat(lookups, follow_to_operands(trail, bounds));
	foreach_ptr(Node, value, list_concat_unique(NIL, bounds))
	{
		foreach_ptr(Lookup, by_range, follow_to_operands(trail, list_make1(value)))
			lookups = add_period(lookups, by_range);
	}
	return lookups;
}

/* Return the lookups by just the column that a key of an aggregate step is a period of. */
List *
lookups_of_period(const Step *step)
{
	PeriodKey period;

	if (!period_key_find(step, &period))
		return NIL;
	return follow_to_operands(linitial(step->inputs), list_make1(period.column));
}

/* Return the lookups that find the rows of one group of an aggregate step. */
List *
lookups_of_groups(const Step *step)
{
	const Step *input = linitial(step->inputs);
	List *lookups = lookups_of_values(input, list_truncate(step_vars(input, 0), step->key_count));

	foreach_ptr(Lookup, of_column, lookups_of_period(step))
		lookups = add_period(lookups, of_column);
	return lookups;
}

/*
 * Return the lookups that read each minimum or maximum of a group off an index: by the group's key
 * and then the value.  NIL unless one table has them all.
 */
List *
lookups_of_extremes(const Step *step)
{
	const Step *input = linitial(step->inputs);
	const Step *source = input;
	List *all = NIL;

	while (source->kind == STEP_SELECT && list_length(source->inputs) == 1)
		source = linitial(source->inputs);
	if (source->kind != STEP_TABLE && !step_has_state(source))
		return NIL;
	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		List *by_key;
		List *by_value;

		if (accumulator->kind != ACCUMULATE_EXTREME)
			continue;
		by_key = lookups_of_values(input, list_truncate(step_vars(input, 0), step->key_count));
		by_value =
			lookups_of_values(input, list_make1(column_var(input->desc, accumulator->input)));
		if (by_key == NIL || by_value == NIL)
			return NIL;
		all = list_concat(all, add_period(by_key, linitial(by_value)));
	}
	return all;
}

static List *lookups_of_step(const Step *step);

static List *
lookups_of_trail(const Step *trail)
{
	List *of_leaf = lookups_of_ranges(trail, 0, 2);
	List *of_stored = lookups_of_ranges(trail, 1, 1);

	if (of_stored == NIL)
		return lookups_of_step(trail);
	return list_concat(of_leaf != NIL ? of_leaf : lookups_of_operand(trail, 0), of_stored);
}

static List *
lookups_of_step(const Step *step)
{
	List *lookups = NIL;

	if (step->key_count > 0)
		return step_may_rescan(step) ? lookups_of_groups(step) : NIL;
	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		const Step *input = linitial(step->inputs);

		if (accumulator->kind == ACCUMULATE_EXTREME)
			lookups = list_concat(
				lookups,
				lookups_of_values(input, list_make1(column_var(input->desc, accumulator->input))));
	}
	foreach_ptr(Step, trail, step->trails)
		lookups = list_concat(lookups, lookups_of_trail(trail));
	foreach_ptr(Band, band, step->bands)
	{
		foreach_ptr(Node, value, band->values)
			lookups = list_concat(lookups, follow_to_operands(step, list_make1(value)));
	}
	if (step->kind != STEP_SELECT && step->kind != STEP_MATCH)
		return lookups;
	for (int i = 0; i < list_length(step->inputs); i++)
		lookups = list_concat(lookups, lookups_of_operand(step, i));
	return lookups;
}

List *
lookups_of_steps(List *steps)
{
	List *lookups = NIL;

	foreach_ptr(Step, step, steps)
		lookups = list_concat(lookups, lookups_of_step(step));
	return lookups;
}
