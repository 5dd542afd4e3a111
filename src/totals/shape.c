/*
 * Taking apart a query that aggregates a stream.
 *
 * Below its GROUP BY is an ordinary streaming query.  Above it there may only be expressions and
 * conditions on one group at a time, which must give the same whenever they are computed: a group's
 * row is found in the table by computing it again from the group's old totals.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "parser/parse_cte.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "ivm/compile/accumulator.h"
#include "ivm/step/inspect.h"
#include "source/stream.h"
#include "totals/shape.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/row.h"
#include "util/walk.h"

#define USE_A_VIEW_BELOW "Do that in a materialized view that reads the totals."

/* The keys of a grouping set are stored as the bits of an integer. */
#define MAX_KEYS_IN_SETS 31
#define MAX_SETS 256

static void
refuse(const char *what, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("cannot %s", what),
			errhint("%s", hint));
}

static Node *
flatten(Query *level, Node *node)
{
	return flatten_join_alias_vars(NULL, level, flatten_group_exprs(NULL, level, copyObject(node)));
}

/* Groups and distinct values are stored, and looked up by a hash. */
static void
check_matchable(Node *value, SortGroupClause *clause, const char *verb)
{
	Oid type = exprType(value);

	if (get_typtype(type) == TYPTYPE_PSEUDO || !type_can_match_by_value(type) ||
		!sort_key_has_default_equality(&(SortKey){value, clause}))
		refuse(psprintf("%s a value of type %s", verb, format_type_be(type)),
			   "Cast it to text, or to another type that has a hash function.");
}

static void
check_call(Aggref *call)
{
	AggregateRule rule = aggregate_rule(call);

	if (rule == RULE_OPAQUE)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot keep aggregate %s() over a stream", get_func_name(call->aggfnoid)),
				errdetail("It needs all the rows of its group, which a stream gives only once."),
				errhint("Use count, sum, avg, min, max, bool_and, bool_or, a variance or a "
						"standard deviation; or use a materialized view."));
	if (rule == RULE_EXTREME || rule == RULE_BOOLEAN)
		call->aggdistinct = NIL;
	if (call->aggdistinct != NIL)
		check_matchable(aggregate_argument(call), linitial(call->aggdistinct),
						"aggregate a stream with DISTINCT on");
}

/* The position of the key that has this sortgroupref, or -1. */
int
shape_find_key(const Shape *shape, int reference)
{
	foreach_node(SortGroupClause, clause, shape_level(shape)->groupClause)
	{
		if ((int) clause->tleSortGroupRef == reference)
			return foreach_current_index(clause);
	}
	return -1;
}

static void
take_sets(Shape *shape, const Query *level)
{
	List *sets = expand_grouping_sets(level->groupingSets, level->groupDistinct, -1);

	if (list_length(sets) <= 1)
		return;
	if (list_length(shape->keys) > MAX_KEYS_IN_SETS || list_length(sets) > MAX_SETS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("cannot aggregate a stream in more than %d grouping sets, or in sets of "
					   "more than %d columns",
					   MAX_SETS, MAX_KEYS_IN_SETS),
				errhint("Group by all of the columns, and roll up in a materialized view."));
	foreach_ptr(List, references, sets)
	{
		Bitmapset *keys = NULL;

		foreach_int(reference, references)
			keys = bms_add_member(keys, shape_find_key(shape, reference));
		foreach_ptr(Bitmapset, earlier, shape->sets)
		{
			if (bms_equal(earlier, keys))
				refuse("aggregate a stream twice by one grouping set", "Write GROUP BY DISTINCT.");
		}
		shape->sets = lappend(shape->sets, keys);
	}
}

/*
 * Make the outputs and conditions read the keys, calls and groupings.  The Vars that stand for
 * those belong at first to no entry of the level, so that an ungrouped column shows.
 */
static void
bind_results(Shape *shape, Query *level)
{
	List *parts = list_concat(list_concat_copy(shape->keys, shape->calls), shape->groupings);
	int varno = list_length(level->rtable) + 1;
	List *vars = NIL;
	List *all;

	foreach_ptr(Node, part, parts)
		vars = lappend(vars, makeVar(varno, (AttrNumber) (list_length(vars) + 1), exprType(part),
									 exprTypmod(part), exprCollation(part), 0));
	shape->outputs = (List *) expr_replace((Node *) shape->outputs, parts, vars);
	shape->conditions = (List *) expr_replace((Node *) shape->conditions, parts, vars);

	/* expr_replace() leaves a constant alone, but a grouping set may make it null. */
	foreach_node(TargetEntry, output, query_outputs(level))
	{
		int key = shape_find_key(shape, (int) output->ressortgroupref);

		if (key >= 0)
			lfirst(list_nth_cell(shape->outputs, output->resno - 1)) =
				copyObjectImpl(list_nth(vars, key));
	}

	all = list_concat_copy(shape->outputs, shape->conditions);
	if (expr_find((Node *) all, T_SubLink) != NIL)
		refuse("use a subquery above the aggregates of a stream", USE_A_VIEW_BELOW);
	foreach_node(Var, var, expr_vars((Node *) all))
	{
		if (var->varno != varno)
			refuse(psprintf(
					   "show column \"%s\" beside the aggregates of a stream",
					   get_rte_attribute_name(rt_fetch(var->varno, level->rtable), var->varattno)),
				   "Add it to GROUP BY, or join its table in a materialized view.");
	}
	shape->outputs = (List *) expr_bind((Node *) shape->outputs, vars);
	shape->conditions = (List *) expr_bind((Node *) shape->conditions, vars);
}

/* Put the outputs through a level around them, which only filters and projects. */
static void
wrap_results(Shape *shape, const Query *level)
{
	List *outputs = query_output_expressions(level);
	List *conditions = make_ands_implicit((Expr *) level->jointree->quals);

	if (level->hasSubLinks)
		refuse("use a subquery above the aggregates of a stream", USE_A_VIEW_BELOW);
	foreach_node(Var, var, expr_vars((Node *) list_make2(outputs, conditions)))
	{
		if (var->varattno == InvalidAttrNumber)
			refuse("refer to the whole row of a stream's aggregates", "Name its columns.");
	}
	shape->conditions = list_concat(shape->conditions,
									(List *) expr_substitute((Node *) conditions, shape->outputs));
	shape->outputs = (List *) expr_substitute((Node *) outputs, shape->outputs);
}

/* Take apart a query for which stream_find_aggregation() holds, or refuse it. */
Shape *
shape_take(const Query *query)
{
	Shape *shape = palloc0(sizeof(Shape));
	Query *level;
	Node *results;
	char *why;

	shape->scopes = stream_find_aggregation(copyObjectImpl(query));
	level = shape_level(shape);
	foreach_node(SortGroupClause, clause, level->groupClause)
	{
		shape->keys = lappend(shape->keys,
							  flatten(level, get_sortgroupclause_expr(clause, level->targetList)));
		check_matchable(llast(shape->keys), clause, "group a stream by");
	}
	take_sets(shape, level);

	shape->outputs = (List *) flatten(level, (Node *) query_output_expressions(level));
	shape->conditions = make_ands_implicit((Expr *) flatten(level, level->havingQual));
	results = (Node *) list_make2(shape->outputs, shape->conditions);
	foreach_ptr(Node, part, pull_var_clause(results, PVC_INCLUDE_AGGREGATES))
	{
		if (IsA(part, Aggref))
			shape->calls = lappend(shape->calls, copyObject(part));
		else if (IsA(part, GroupingFunc))
			shape->groupings = lappend(shape->groupings, part);
	}
	if (shape->keys == NIL && shape->calls == NIL)
		refuse("group a stream with neither keys nor aggregates", "Select count(*).");
	bind_results(shape, level);
	foreach_node(Aggref, call, shape->calls)
		check_call(call);
	foreach_ptr(List, scope, list_copy_tail(shape->scopes, 1))
		wrap_results(shape, linitial(scope));

	results = (Node *) list_make2(shape->outputs, shape->conditions);
	if (expression_returns_set(results))
		refuse("use a set-returning function above the aggregates of a stream", USE_A_VIEW_BELOW);
	if ((why = inspect_why_unstable(results)) != NULL)
		refuse(
			psprintf("compute a row from the aggregates of a stream, because %s", why),
			"Put that inside an aggregate, as in max(now()), or in a view that reads the totals.");
	return shape;
}

/* A phrase for dlt.explain(). */
char *
shape_describe(const Shape *shape)
{
	int keys = list_length(shape->keys);
	List *names = NIL;

	foreach_node(Aggref, call, shape->calls)
		names = strings_add(names, psprintf("%s%s", get_func_name(call->aggfnoid),
											call->aggdistinct != NIL ? " distinct" : ""));
	return psprintf("aggregate %s%sby %d %s%s, counting each new row once",
					strings_join(names, ", "), names != NIL ? " " : "", keys,
					keys == 1 ? "key" : "keys",
					shape->sets != NIL ? psprintf(" in %d sets", list_length(shape->sets)) : "");
}

/* Have a level hand on the rows of the one inside it, as they are. */
static void
pass_through(List *levels, const Query *inner)
{
	Query *level = linitial(levels);
	int rtindex = query_sole_item(level);
	RangeTblEntry *rte = rt_fetch(rtindex, level->rtable);

	level->targetList = level->sortClause = NIL;
	level->jointree->quals = NULL;
	rte->alias = NULL;
	rte->eref->colnames = NIL;
	foreach_node(TargetEntry, output, inner->targetList)
	{
		rte->eref->colnames = lappend(rte->eref->colnames, makeString(output->resname));
		query_add_target(level, (Node *) makeVarFromTargetEntry(rtindex, output), false)->resname =
			output->resname;
	}
	if (rte->rtekind == RTE_CTE)
	{
		List *cte_levels;
		CommonTableExpr *cte = query_find_cte(levels, rte, &cte_levels);

		cte->aliascolnames = NIL;
		analyzeCTETargetList(NULL, cte, inner->targetList);
		rte->coltypes = cte->ctecoltypes;
		rte->coltypmods = cte->ctecoltypmods;
		rte->colcollations = cte->ctecolcollations;
	}
}

/*
 * Turn the shape's query into one that does not aggregate, and gives these expressions of the level
 * that did.
 */
Query *
shape_to_rows(const Shape *shape, List *values)
{
	Query *level = shape_level(shape);

	query_drop_grouping(level);
	level->targetList = level->sortClause = NIL;
	foreach_ptr(Node, value, values)
		query_add_target(level, copyObject(value), false)->resname =
			psprintf("c%d", foreach_current_index(value) + 1);
	for (int i = 1; i < list_length(shape->scopes); i++)
		pass_through(list_nth(shape->scopes, i), linitial(list_nth(shape->scopes, i - 1)));
	return shape_query(shape);
}
