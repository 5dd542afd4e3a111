/*
 * Values that are the same for all rows, as inputs of one row.
 *
 * These are the subqueries that refer to nothing outside, and the times that a column is compared
 * with.  Joining them makes a change of the value a delta like any other.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "ivm/compile/accumulator.h"
#include "ivm/compile/aggregate.h"
#include "ivm/compile/compile.h"
#include "ivm/compile/correlated.h"
#include "ivm/compile/single.h"
#include "ivm/compile/times.h"
#include "util/compat.h"
#include "util/walk.h"

bool
sublink_is_single(const SubLink *link)
{
	return link->testexpr == NULL && !query_refers_outward((Query *) link->subselect, false);
}

/* One row of aggregates over all of the rows. */
Rows *
single_aggregates(Level *level, Rows *rows, List *calls)
{
	return aggregate_compile(join_of(level, rows), NIL, calls, level_new_vars(level, calls));
}

/* One row that tells whether there are any rows; and, given a value, whether it is ever null. */
Rows *
single_existence(Level *level, Rows *rows, Node *value)
{
	List *calls = list_make1(make_aggregate(F_COUNT_, NULL));
	List *targets;

	if (value != NULL)
		calls = lappend(calls, make_aggregate(F_COUNT_ANY, value));
	rows = single_aggregates(level, rows, calls);
	targets = list_make1(make_call(F_INT8GT, list_make2(linitial(rows->columns), make_int8(0))));
	if (value != NULL)
		targets = lappend(targets, make_call(F_INT8GT, rows->columns));
	return join_compute(join_of(level, rows), targets);
}

/* A row without columns if there are any rows, and else none. */
Step *
step_if_any(Level *level, Rows *rows)
{
	rows = single_existence(level, rows, NULL);
	return join_compute(join_create(level, list_make1(rows), rows->columns), NIL)->step;
}

static Rows *
sublink_value(Level *level, SubLink *link)
{
	Query *query = castNode(Query, link->subselect);
	Rows *rows;

	if (link->subLinkType == EXISTS_SUBLINK)
		return single_existence(level, compile_existence(level, level->queries, query), NULL);
	if (link->subLinkType == EXPR_SUBLINK && (query->hasAggs || query->rtable == NIL) &&
		query->groupClause == NIL)
	{
		rows = rows_of(level, compile_subquery(level, lcons(query, list_copy(level->queries))));
		if (rows->step->is_single)
			return rows;
	}
	return correlated_sublinks(level, rows_of(level, step_select(NIL, NIL, NIL)), list_make1(link),
							   list_make1(level_new_var(level, (Node *) link)));
}

/* Make such values in the join's conditions and the targets into inputs.  Returns the targets. */
List *
singles_hoist(InnerJoin *join, List *targets)
{
	Node *all = (Node *) list_make2(join->quals, targets);
	List *values = times_find(all);
	List *vars = NIL;

	/* As in WITH parameters AS (SELECT now() - interval '1 hour' AS cutoff). */
	if (join->inputs == NIL && list_length(join->level->queries) > 1)
	{
		foreach_ptr(Node, target, targets)
		{
			if (expr_is_time(target))
				values = list_append_unique(values, target);
		}
	}
	if (values != NIL)
	{
		join->inputs = lappend(join->inputs, rows_of(join->level, step_clock(values)));
		vars = list_copy(((Rows *) llast(join->inputs))->columns);
	}
	foreach_node(SubLink, link, expr_find(all, T_SubLink))
	{
		Rows *rows = sublink_value(join->level, link);

		/* Equal subqueries become one. */
		if (contain_volatile_functions((Node *) link))
			level_require_stable(join->level, (Node *) link);
		join->inputs = lappend(join->inputs, rows);
		values = lappend(values, link);
		vars = lappend(vars, linitial(rows->columns));
	}
	if (values == NIL)
		return targets;
	join->quals = (List *) expr_replace((Node *) join->quals, values, vars);
	return (List *) expr_replace((Node *) targets, values, vars);
}
