/*
 * Finding the stored rows that a change within their subquery may affect.
 *
 * A trail joins a leaf's changed rows to the stored ones, by way of the present rows of as few
 * other leaves as will do.  It needs no old rows: if a row on the way has gone, that is a change of
 * a leaf nearer to the end, which has a trail of its own.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/typcache.h"

#include "ivm/compile/semijoin.h"
#include "ivm/compile/trail.h"
#include "util/compat.h"

/* Is there a condition that reads both lists of columns, and no others? */
static bool
are_tied(List *conditions, List *a, List *b, bool by_equality)
{
	foreach_ptr(Node, condition, conditions)
	{
		Comparison comparison;

		if (vars_read(a, condition) != NIL && vars_read(b, condition) != NIL &&
			expr_reads_only(condition, list_concat_copy(a, b)) &&
			(!by_equality || (expr_is_comparison(condition, 0, &comparison) &&
							  comparison.strategy == BTEqualStrategyNumber)))
			return true;
	}
	return false;
}

/*
 * Find the shortest path of leaves from this one to one that a condition ties to the columns, by
 * breadth-first search.  NIL if there is none.
 */
static List *
shortest_way(Leaf *leaf, List *columns, bool by_equality)
{
	List *ways = list_make1(list_make1(leaf));
	List *unseen = list_delete_ptr(list_copy(leaf->companions), leaf);

	for (int i = 0; i < list_length(ways); i++)
	{
		List *way = list_nth(ways, i);
		List *last = ((Leaf *) llast(way))->rows->columns;

		if (are_tied(leaf->conditions, last, columns, by_equality))
			return way;
		foreach_ptr(Leaf, next, list_copy(unseen))
		{
			if (!are_tied(leaf->conditions, last, next->rows->columns, by_equality))
				continue;
			unseen = list_delete_ptr(unseen, next);
			ways = lappend(ways, lappend(list_copy(way), next));
		}
	}
	return NIL;
}

/*
 * Cast both sides of an equality of a timestamp with a timestamptz.  A merge join on the original
 * misses rows where the clocks go forward.
 */
static Node *
safe_to_merge(Node *condition)
{
	Comparison comparison;
	Expr *value;
	Expr *other;

	if (!expr_is_comparison(condition, 0, &comparison) ||
		comparison.strategy != BTEqualStrategyNumber ||
		!conditions_mix_times(list_make1(condition)))
		return condition;
	value = (Expr *) make_cast(comparison.value, TIMESTAMPTZOID);
	other = (Expr *) make_cast(comparison.other, TIMESTAMPTZOID);
	return (Node *) make_opclause(lookup_type_cache(TIMESTAMPTZOID, TYPECACHE_EQ_OPR)->eq_opr,
								  BOOLOID, false, value, other, InvalidOid, InvalidOid);
}

/*
 * A SELECT step without targets, whose inputs are the leaf, those on the way, and last the
 * PARTITION_RECOMPUTE step.  The level knows the first columns of that as given.
 */
Step *
trail_find(Leaf *leaf, Step *recompute, List *columns)
{
	List *way = shortest_way(leaf, columns, true);
	List *steps = NIL;
	List *joined = NIL;
	List *quals = NIL;
	List *all;

	/* Prefer equalities.  With no path at all, a change of the leaf leads to every stored row. */
	if (way == NIL)
		way = shortest_way(leaf, columns, false);
	if (way == NIL)
		way = list_make1(leaf);
	foreach_ptr(Leaf, member, way)
	{
		steps = lappend(steps, member->rows->step);
		joined = list_concat(joined, member->rows->columns);
	}
	all = list_concat_copy(joined, columns);
	foreach_ptr(Node, condition, leaf->conditions)
	{
		if (expr_reads_only(condition, all) && vars_read(joined, condition) != NIL)
			quals = lappend(quals, safe_to_merge(condition));
	}
	return step_select(lappend(steps, recompute), (List *) expr_bind((Node *) quals, all), NIL);
}
