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

/* Remove the conditions that only choose among the rows of the nullable side, and apply them. */
static List *
filter_nullable_side(InnerJoin *side, List *on, List *later)
{
	List *own = NIL;

	foreach_ptr(Node, condition, on)
	{
		if (expr_reads_only(condition, join_columns(side)))
			own = lappend(own, condition);
	}
	on = list_difference_ptr(on, own);
	sublinks_filter(side, own, list_make2(on, later));
	return on;
}

Rows *
outer_join_compile(InnerJoin *left_side, InnerJoin *right_side, JoinType type, List *on,
				   List *later)
{
	Level *level = left_side->level;
	Rows *left;
	Rows *right;
	InnerJoin *inner;
	List *columns;
	List *parts;
	Step *step;

	if (type == JOIN_RIGHT)
		return outer_join_compile(right_side, left_side, JOIN_LEFT, on, later);
	if (type == JOIN_LEFT)
		on = filter_nullable_side(right_side, on, later);
	left = compile_side(left_side, &on, later);
	right = compile_side(right_side, &on, later);
	columns = list_concat_copy(left->columns, right->columns);

	inner = join_create(level, list_make2(left, right), NIL);
	sublinks_filter(inner, on, columns);
	parts = list_make2(join_project(inner, columns, columns)->step,
					   padded_rows(level, left, right, on, columns));
	if (type == JOIN_FULL)
		parts = lappend(parts, padded_rows(level, right, left, on, columns));
	if (!condition_is_plain((Node *) on))
		return rows_create(level, step_union(parts), columns);

	step = step_create(STEP_OUTER_JOIN, parts, columns);
	step->join_type = type;
	step->sides = list_make2(left->step, right->step);
	step->quals = (List *) expr_bind((Node *) on, columns);
	infer_key(step, linitial(parts));
	return rows_create(level, step, columns);
}
