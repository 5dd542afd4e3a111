/*
 * Compiling outer joins.
 *
 * An outer join changes as the inner join does, plus the rows without a partner, padded with
 * nulls.  Its present rows come from the server's own outer join, so none of it is stored.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "ivm/compile/outer.h"
#include "ivm/compile/semijoin.h"
#include "ivm/compile/sublink.h"
#include "util/compat.h"

typedef struct HardTests
{
	List *columns;
	List *found;
} HardTests;

/* The largest tests that read only these columns, and have a subquery or a time window. */
static bool
find_hard_tests(Node *node, HardTests *tests)
{
	if (node == NULL || condition_is_plain(node))
		return false;
	if (!IsA(node, List) && expr_reads_only(node, tests->columns))
		tests->found = list_append_unique(tests->found, node);
	else if (IsA(node, List) || IsA(node, BoolExpr))
		return expression_tree_walker(node, find_hard_tests, tests);
	return false;
}

/* One side, with a column for each such test, which the conditions then read. */
static Rows *
compile_side(InnerJoin *side, List **on, List *later)
{
	List *own = join_columns(side);
	HardTests tests = {own};
	List *hard;
	List *vars;
	List *columns;

	(void) find_hard_tests((Node *) *on, &tests);
	hard = tests.found;
	vars = level_new_vars(side->level, hard);
	*on = (List *) expr_replace((Node *) *on, hard, vars);
	columns = vars_read(own, (Node *) list_make2(*on, later));
	hard = sublinks_lift(side, hard, columns);
	return rows_for_lookups(side->level, join_project(side, list_concat_copy(columns, hard),
													  list_concat_copy(columns, vars)));
}

/* Make the antijoin of the rows with the other side, padded with nulls to these columns. */
static Step *
padded_rows(Level *level, Rows *rows, Rows *other, List *on, List *columns)
{
	InnerJoin *unmatched = join_of(level, rows);
	List *targets = NIL;

	semijoin_filter(unmatched, other, on, KEEP_UNMATCHED, rows->columns);
	foreach_node(Var, var, columns)
		targets =
			lappend(targets, vars_position(rows->columns, var) >= 0 ? (Node *) var :
																	  make_null_like((Node *) var));
	return join_compute(unmatched, targets)->step;
}

static void
infer_key(Step *step, const Step *inner)
{
	const Step *left = linitial(step->sides);
	const Step *right = lsecond(step->sides);

	step->key = list_copy(left->key);
	step->has_key = left->has_key;
	if (step->join_type == JOIN_LEFT && inner->has_key && equal(inner->key, left->key))
		return;
	step->has_key &= right->has_key;
	foreach_int(column, right->key)
		step->key = lappend_int(step->key, left->desc->natts + column);
}

static Step *
matched_rows(Level *level, Rows *left, Rows *right, List *on, List *columns)
{
	InnerJoin *inner = join_create(level, list_make2(left, right), NIL);

	sublinks_filter(inner, on, columns);
	return join_project(inner, columns, columns)->step;
}

/*
 * Make an outer join, whose inputs are its matched rows and the padded rows of one or both sides.
 */
static Step *
outer_join_step(Level *level, Rows *left, Rows *right, JoinType type, List *on)
{
	List *columns = list_concat_copy(left->columns, right->columns);
	List *parts = list_make1(matched_rows(level, left, right, on, columns));
	Step *step;

	parts = lappend(parts, padded_rows(level, left, right, on, columns));
	if (type == JOIN_FULL)
		parts = lappend(parts, padded_rows(level, right, left, on, columns));
	if (!condition_is_plain((Node *) on))
		return step_union(parts);

	step = step_create(STEP_OUTER_JOIN, parts, columns);
	step->join_type = type;
	step->sides = list_make2(left->step, right->step);
	step->quals = (List *) expr_bind((Node *) on, columns);
	infer_key(step, linitial(parts));
	return step;
}

/* The conditions that say that one of the columns is null. */
static List *
null_tests(List *conditions, List *columns)
{
	List *tests = NIL;

	foreach_ptr(NullTest, test, conditions)
	{
		if (IsA(test, NullTest) && test->nulltesttype == IS_NULL && !test->argisrow &&
			IsA(test->arg, Var) && vars_position(columns, (Var *) test->arg) >= 0)
			tests = lappend(tests, test);
	}
	return tests;
}

/*
 * A left join below conditions that want a null in its nullable side is an antijoin if ON rejects
 * that null.  Otherwise the rows that really have one, mostly none, are joined as well.  That pays
 * only where each row may have very many partners.
 */
static Step *
left_join_step(Level *level, Rows *left, Rows *right, List *on, List *tests)
{
	List *columns = list_concat_copy(left->columns, right->columns);
	Rows *with_nulls;

	foreach_node(NullTest, test, tests)
	{
		if (conditions_reject_nulls(on, list_make1(test->arg)))
			return padded_rows(level, left, right, on, columns);
	}
	if (tests == NIL || semijoin_is_keyed(right->columns, on))
		return outer_join_step(level, left, right, JOIN_LEFT, on);

	with_nulls = join_collapse(join_create(level, list_make1(right), tests), right->columns);
	return step_union(
		list_make2(matched_rows(level, left, rows_materialized(level, with_nulls), on, columns),
				   padded_rows(level, left, right, on, columns)));
}

/*
 * Left join a side to a join.  All that is tied to the inputs that ON reads goes below the left
 * join, with its conditions, so that only the rows that remain look for partners.
 */
void
outer_join_left(InnerJoin *join, InnerJoin *side, List *on, List *later)
{
	Level *level = join->level;
	InnerJoin *preserved = join_split(join, (Node *) on, true);
	Rows *left;
	Rows *right;
	Step *step;

	if (preserved->inputs == NIL)
	{
		preserved->inputs = join->inputs;
		join->inputs = NIL;
		preserved->quals = join_take_quals(join, join_columns(preserved));
	}
	later = list_make2(join->quals, later);
	left = compile_side(preserved, &on, later);
	right = compile_side(side, &on, later);
	step = left_join_step(level, left, right, on, null_tests(join->quals, right->columns));
	join->inputs = lappend(
		join->inputs, rows_create(level, step, list_concat_copy(left->columns, right->columns)));
}

Rows *
outer_join_full(InnerJoin *left_side, InnerJoin *right_side, List *on, List *later)
{
	Level *level = left_side->level;
	Rows *left = compile_side(left_side, &on, later);
	Rows *right = compile_side(right_side, &on, later);

	return rows_create(level, outer_join_step(level, left, right, JOIN_FULL, on),
					   list_concat_copy(left->columns, right->columns));
}
