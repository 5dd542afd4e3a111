/*
 * Correlated aggregate subqueries as joins with groups.
 *
 * "(SELECT avg(x) FROM t WHERE t.k = row.k)" is the row's partner in "SELECT k, avg(x) FROM t GROUP
 * BY k".  The join is a left join, and a row without a partner gets what the aggregates give for no
 * rows; see Galindo-Legaria and Joshi, "Orthogonal Optimization of Subqueries and Aggregation".  A
 * change then updates one group's counters, and no outer row is stored.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "ivm/compile/accumulator.h"
#include "ivm/compile/aggregate.h"
#include "ivm/compile/decorrelate.h"
#include "ivm/compile/failure.h"
#include "ivm/compile/outer.h"
#include "ivm/compile/semijoin.h"
#include "ivm/compile/unnest.h"
#include "util/compat.h"
#include "util/row.h"
#include "util/walk.h"

/*
 * Can the output's aggregates be accumulated?  That is done for every group, whether or not a row
 * asks for it, so no argument may need a guard.
 */
static bool
can_accumulate_all(Node *output)
{
	List *calls = expr_find(output, T_Aggref);

	if (calls == NIL || expr_is_correlated(output) || !condition_is_plain(output) ||
		expr_find(output, T_CollateExpr) != NIL || expr_may_need_guard((Node *) calls))
		return false;
	foreach_node(Aggref, call, calls)
	{
		if (aggregate_rule(call) == RULE_OPAQUE)
			return false;
	}
	foreach_node(Var, var, expr_vars(output))
	{
		if (var->varattno <= 0 || get_typtype(var->vartype) == TYPTYPE_PSEUDO)
			return false;
	}
	return true;
}

/*
 * Unnest an aggregate subquery.  Returns its output over the new columns, or NULL if it cannot be.
 */
static Node *
unnest_aggregates(Level *level, const SubLink *link, Unnested *unnested)
{
	Query *query = castNode(Query, link->subselect);
	Node *output;

	if (link->subLinkType != EXPR_SUBLINK || !query->hasAggs)
		return NULL;
	query = copyObject(query);
	query->hasAggs = false;
	output = linitial(query_output_expressions(query));
	*unnested = (Unnested){level, query};
	if (!query_only_filters(query) || !can_accumulate_all(output) ||
		!unnest_conditions(unnested, false) ||
		!semijoin_is_keyed(unnested->columns, unnested->conditions))
		return NULL;
	return unnest_expression(unnested, output);
}

/* Do the conditions read the whole key of the input? */
static bool
reads_key(const Rows *input, List *conditions)
{
	List *read = expr_vars((Node *) conditions);

	foreach_int(column, input->step->key)
	{
		if (vars_position(read, list_nth(input->columns, column)) < 0)
			return false;
	}
	return input->step->has_key;
}

static bool
is_filtered(const InnerJoin *join, const Rows *input)
{
	foreach_ptr(Node, qual, join->quals)
	{
		if (expr_vars(qual) != NIL && expr_reads_only(qual, input->columns))
			return true;
	}
	return step_is_filtered(input->step);
}

/*
 * Do the join's rows ask for only a few of the groups?  Where each group belongs to one row, and a
 * filter picks some of the rows, most groups would be kept up for nothing. It is then cheaper to
 * run the subquery for the rows that ask.
 */
static bool
asks_for_few_groups(const InnerJoin *join, List *conditions)
{
	foreach_ptr(Rows, input, join->inputs)
	{
		if (vars_read(input->columns, (Node *) conditions) != NIL &&
			(step_is_constant(input->step) || input->step->is_single ||
			 (reads_key(input, conditions) && is_filtered(join, input))))
			return true;
	}
	return false;
}

/* Return each call's value for a row that may have found no group: count() is then 0, not null. */
static List *
results_or_defaults(List *calls, List *results)
{
	List *values = NIL;

	foreach_node(Aggref, call, calls)
	{
		Node *result = list_nth(results, foreach_current_index(call));

		if (aggregate_rule(call) == RULE_COUNT)
			result = make_case(make_null_test(result, IS_NOT_NULL), result, make_int8(0));
		values = lappend(values, result);
	}
	return values;
}

/*
 * Give the join columns for the subquery, and return its value over those; or NULL if it is better
 * run for each row.  The filters are conditions that the join's rows will have to meet.
 */
Node *
decorrelate(InnerJoin *join, SubLink *link, List *filters, List *later)
{
	Level *level = join->level;
	Unnested unnested;
	Node *output = unnest_aggregates(level, link, &unnested);
	SemijoinKeys keys;
	List *calls;
	List *results;
	Rows *groups;

	if (output == NULL || conditions_mix_times(unnested.conditions) ||
		asks_for_few_groups(join, unnested.conditions))
		return NULL;
	keys = semijoin_keys(level, unnested.columns, unnested.conditions);
	if (keys.values == NIL || !exprs_can_be_grouped(keys.values))
		return NULL;

	calls = expr_find(output, T_Aggref);
	results = level_new_vars(level, calls);
	groups =
		aggregate_compile(join_create(level, list_make1(unnested_compile(&unnested)), keys.filters),
						  keys.values, calls, list_concat_copy(keys.vars, results));
	output = expr_replace(output, calls, results_or_defaults(calls, results));

	/* In an inner join, the filters may also meet groups that no row asks for. */
	filters = (List *) expr_replace((Node *) filters, list_make1(link), list_make1(output));
	if (!expr_may_need_guard(output) && conditions_reject_nulls(filters, results))
	{
		join->inputs = lappend(join->inputs, groups);
		join->quals = list_concat(join->quals, keys.conditions);
	}
	else
		outer_join_left(join, join_of(level, groups), keys.conditions, list_make2(output, later));
	return output;
}
