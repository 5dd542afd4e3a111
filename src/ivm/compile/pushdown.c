/*
 * Pushing conditions down into subqueries.
 *
 * A condition on a subquery's outputs joins the end of its WHERE, and so goes on down when that is
 * compiled.  The limits are those of the server's own planner, so a condition meets no rows that
 * the plain query is sure to keep from it.  It passes GROUP BY, DISTINCT and windows only if it
 * reads nothing but their keys, and then keeps or drops whole groups.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/compile/accumulator.h"
#include "ivm/compile/failure.h"
#include "ivm/compile/pushdown.h"
#include "ivm/compile/semijoin.h"
#include "util/compat.h"
#include "util/walk.h"

static Query *push_condition(Query *query, Node *condition, bool *is_complete);

/* Is the output a key of the clauses, whose equal values no condition can tell apart? */
static bool
is_key_of(const TargetEntry *target, Node *value, List *clauses)
{
	SortGroupClause *clause = get_sortgroupref_clause_noerr(target->ressortgroupref, clauses);

	return clause != NULL && sort_key_has_default_equality(&(SortKey){value, clause}) &&
		   key_has_one_image(value);
}

/* What WHERE would have to read in place of an output; NULL if it cannot. */
static Node *
value_in_where(Query *query, const Var *output)
{
	TargetEntry *target = get_tle_by_resno(query->targetList, output->varattno);
	Node *value = flatten_group_exprs(NULL, query, (Node *) target->expr);

	if ((query->hasAggs || query->groupClause != NIL || query->havingQual != NULL) &&
		!is_key_of(target, value, query->groupClause))
		return NULL;
	if (query->distinctClause != NIL && !is_key_of(target, value, query->distinctClause))
		return NULL;
	foreach_node(WindowClause, window, query->windowClause)
	{
		if (!is_key_of(target, value, window->partitionClause))
			return NULL;
	}

	/* A COLLATE clause is stronger within a condition than in a column that it passes through. */
	if (exprType(value) != output->vartype || exprCollation(value) != output->varcollid ||
		expr_find(value, T_CollateExpr) != NIL || expression_returns_set(value) ||
		!condition_is_plain(value))
		return NULL;
	return value;
}

static Query *
push_into_where(Query *query, Node *condition)
{
	List *values = NIL;

	foreach_node(Var, var, expr_vars(condition))
	{
		Node *value = value_in_where(query, var);

		if (value == NULL)
			return NULL;
		while (list_length(values) < var->varattno)
			values = lappend(values, NULL);
		lfirst(list_nth_cell(values, var->varattno - 1)) = value;
	}
	query = query_shallow_copy(query);
	query->jointree =
		makeFromExpr(query->jointree->fromlist,
					 make_and_qual(query->jointree->quals, expr_substitute(condition, values)));
	return query;
}

/* May the branches be filtered in place of the result? */
static bool
passes_operations(Node *tree, Node *condition)
{
	SetOperationStmt *operation = (SetOperationStmt *) tree;

	check_stack_depth();
	if (!IsA(tree, SetOperationStmt))
		return true;
	if (operation->op != SETOP_UNION && expr_may_fail(condition))
		return false;
	foreach_node(Var, var, expr_vars(condition))
	{
		if (list_nth_oid(operation->colTypes, var->varattno - 1) != var->vartype ||
			list_nth_oid(operation->colCollations, var->varattno - 1) != var->varcollid ||
			(operation->groupClauses != NIL && !key_has_one_image((Node *) var)))
			return false;
	}
	return passes_operations(operation->larg, condition) &&
		   passes_operations(operation->rarg, condition);
}

/*
 * A UNION ALL of bare tables can be looked up through their indexes, but one that filters would
 * have to be stored; see rows_for_lookups().  Its reader tests the same rows just as cheaply.
 */
static bool
may_be_union_of_tables(const Query *query)
{
	if (castNode(SetOperationStmt, query->setOperations)->groupClauses != NIL)
		return false;
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		const Query *branch = rte->subquery;

		if (rte->rtekind == RTE_SUBQUERY &&
			(query_sole_item(branch) == 0 || branch->jointree->quals != NULL ||
			 !query_only_filters(branch)))
			return false;
	}
	return true;
}

static Query *
push_into_branches(Query *query, Node *condition, bool *is_complete)
{
	if (may_be_union_of_tables(query) || !passes_operations(query->setOperations, condition))
		return NULL;

	/* Where a branch cannot take it, the rows that fail it are still dropped from the result. */
	query = query_shallow_copy(query);
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (rte->rtekind == RTE_SUBQUERY)
			rte->subquery = push_condition(rte->subquery, condition, is_complete);
	}
	return query;
}

/* Return the query with one more condition.  Clears *is_complete if some rows may still fail it. */
static Query *
push_condition(Query *query, Node *condition, bool *is_complete)
{
	Query *filtered;

	check_stack_depth();
	if (query->limitOffset != NULL || query->limitCount != NULL || query->groupingSets != NIL ||
		query->rowMarks != NIL)
		filtered = NULL;
	else if (query->setOperations != NULL)
		filtered = push_into_branches(query, condition, is_complete);
	else
		filtered = push_into_where(query, condition);
	*is_complete &= filtered != NULL;
	return filtered != NULL ? filtered : query;
}

static bool
reads_plain_columns(Node *condition)
{
	List *vars = expr_vars(condition);

	foreach_node(Var, var, vars)
	{
		if (var->varattno <= 0 || var->varattno > MaxHeapAttributeNumber)
			return false;
	}
	return vars != NIL;
}

/*
 * The query with as many of the conditions as it can take, whose Vars are its outputs.  Those that
 * the caller still has to test stay in the list.  Only what cannot fail passes a security barrier.
 */
Query *
pushdown_into(Query *query, List **conditions, bool is_barrier)
{
	List *left = NIL;

	if (*conditions == NIL || contain_volatile_functions((Node *) query))
		return query;
	foreach_ptr(Node, condition, *conditions)
	{
		bool is_complete = reads_plain_columns(condition) && condition_is_plain(condition) &&
						   !(is_barrier && expr_may_fail(condition));

		if (is_complete)
			query = push_condition(query, condition, &is_complete);

		/* A condition that stays behind may be what guards those after it. */
		if (!is_complete)
			left = lappend(left, condition);
		is_barrier |= !is_complete;
	}
	*conditions = left;
	return query;
}

/* Does the condition make a column of the item the very same as another?  Sets the two if so. */
static bool
equates_columns(Node *condition, int side, int rtindex, Var **own, Var **other)
{
	Comparison comparison;
	TypeCacheEntry *type;

	if (!expr_is_comparison(condition, side, &comparison) ||
		comparison.strategy != BTEqualStrategyNumber)
		return false;
	*own = (Var *) expr_unlabeled(comparison.value);
	*other = (Var *) expr_unlabeled(comparison.other);
	if (!IsA(*own, Var) || !IsA(*other, Var) || (*own)->varno != rtindex ||
		(*other)->varno == rtindex)
		return false;

	/* A cast that changes no byte, as of text to citext, may still bring another equality. */
	type = lookup_type_cache(getBaseType((*own)->vartype), TYPECACHE_BTREE_OPFAMILY);
	if (comparison.family != type->btree_opf ||
		exprCollation(comparison.value) != (*own)->varcollid)
		return false;
	return (*own)->vartype == (*other)->vartype && (*own)->varcollid == (*other)->varcollid &&
		   (*own)->vartypmod == (*other)->vartypmod &&
		   exprType(comparison.value) == exprType(comparison.other) &&
		   key_has_one_image((Node *) *own);
}

/*
 * The conditions on one item that follow from known ones: from a.year = 2000 and a.year = b.year,
 * b.year = 2000.
 */
List *
pushdown_implied(List *known, int rtindex)
{
	List *implied = NIL;

	for (int i = 0; i < 2 * list_length(known); i++)
	{
		Var *own;
		Var *other;

		if (!equates_columns(list_nth(known, i / 2), i % 2, rtindex, &own, &other))
			continue;
		foreach_ptr(Node, condition, known)
		{
			if (expr_vars(condition) != NIL && expr_reads_only(condition, list_make1(other)) &&
				!expr_may_fail(condition) && condition_is_plain(condition))
				implied = list_append_unique(
					implied, expr_replace(condition, list_make1(other), list_make1(own)));
		}
	}
	return implied;
}
