/*
 * How a query's values may differ from one right result to another.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/compile/accumulator.h"
#include "ivm/verify/leeway.h"
#include "ivm/verify/order.h"
#include "util/compat.h"
#include "util/role.h"
#include "util/walk.h"

typedef struct Search
{
	List *levels; /* the query that an expression is in, and then those around it */
	List *tied;	  /* the calls that meet rows in no stated order; see probe.c */
	int leeway;
} Search;

static int column_leeway(const Search *scope, int number);
static int own_leeway(const Search *scope, Node *node);

/*
 * Return the leeway of a value computed from others.  From a list in no fixed order, it may be
 * anything.
 */
static int
computed_from(int leeway)
{
	return leeway & LEEWAY_ORDER ? (leeway & ~LEEWAY_LIST) | LEEWAY_ANY : leeway;
}

static bool
find_leeway(Node *node, Search *search)
{
	if (node == NULL)
		return false;
	search->leeway |= own_leeway(search, node);
	return expression_tree_walker(node, find_leeway, search);
}

static int
expression_leeway(const Search *scope, Node *node)
{
	Search parts = {scope->levels, scope->tied};

	if (node == NULL)
		return 0;
	(void) expression_tree_walker(node, find_leeway, &parts);
	return own_leeway(scope, node) | computed_from(parts.leeway);
}

static Search
scope_within(const Search *scope, Node *query)
{
	return (Search){lcons(query, list_copy(scope->levels)), scope->tied};
}

/*
 * Return the leeway of a subquery's output.  Number 0 is all outputs together, of which only the
 * leeway of order counts.
 */
static int
subquery_leeway(const Search *scope, Node *query, int number)
{
	Search inner = scope_within(scope, query);
	int leeway = 0;

	if (number > 0)
		return column_leeway(&inner, number);
	if (scope->tied == NIL)
		return 0;
	foreach_node(TargetEntry, target, query_outputs((Query *) query))
		leeway |= column_leeway(&inner, target->resno);
	return computed_from(leeway) & LEEWAY_ANY;
}

static int
var_leeway(const Search *from, const Var *var)
{
	Search scope = {list_copy_tail(from->levels, (int) var->varlevelsup), from->tied};
	RangeTblEntry *rte = rt_fetch(var->varno, linitial_node(Query, scope.levels)->rtable);

	if (var->varattno < 0)
		return 0;
	if (rte->rtekind == RTE_SUBQUERY)
		return subquery_leeway(&scope, (Node *) rte->subquery, var->varattno);
	if (rte->rtekind == RTE_JOIN && var->varattno == 0)
		return expression_leeway(&scope, (Node *) rte->joinaliasvars) & LEEWAY_ANY;
	if (rte->rtekind == RTE_JOIN)
		return expression_leeway(&scope, list_nth(rte->joinaliasvars, var->varattno - 1));
	if (rte->rtekind == RTE_CTE)
	{
		Search around = {NIL, scope.tied};
		CommonTableExpr *cte = query_find_cte(scope.levels, rte, &around.levels);

		if (!list_member_ptr(scope.levels, cte->ctequery))
			return subquery_leeway(&around, cte->ctequery, var->varattno);
	}
	return 0;
}

/* Return the leeway of a plain aggregate's own result, also as a window function. */
static int
aggregate_leeway(Oid function, Oid type)
{
	const char *name = function < FirstGenbkiObjectId ? get_func_name(function) : NULL;

	if (name == NULL)
		return 0;
	if (strcmp(name, "min") == 0 || strcmp(name, "max") == 0)
		return LEEWAY_EQUAL;
	if (type == FLOAT4OID)
		return LEEWAY_FLOAT4;
	return type == FLOAT8OID ? LEEWAY_FLOAT8 : 0;
}

static bool
is_group_key(Query *query, Node *node)
{
	foreach_node(SortGroupClause, clause, query->groupClause)
	{
		Node *key = get_sortgroupclause_expr(clause, query->targetList);

		if (equal(node, flatten_group_exprs(NULL, query, key)))
			return true;
	}
	return false;
}

/* The leeway that a node has by itself, whatever its arguments are. */
static int
own_leeway(const Search *scope, Node *node)
{
	Query *query = linitial(scope->levels);
	int leeway = list_member(scope->tied, node) ? order_leeway(query, node) : 0;

	if (is_group_key(query, node) && !key_has_one_image(node))
		leeway |= LEEWAY_EQUAL;
	if (IsA(node, Var))
		leeway |= var_leeway(scope, (Var *) node);
	else if (IsA(node, SubLink))
		leeway |= subquery_leeway(scope, ((SubLink *) node)->subselect,
								  ((SubLink *) node)->subLinkType == EXPR_SUBLINK ? 1 : 0);
	else if (IsA(node, WindowFunc) && ((WindowFunc *) node)->winagg)
		leeway |= aggregate_leeway(((WindowFunc *) node)->winfnoid, exprType(node));
	else if (IsA(node, Aggref))
	{
		Aggref *call = (Aggref *) node;

		if (call->aggkind == AGGKIND_NORMAL)
			leeway |= aggregate_leeway(call->aggfnoid, call->aggtype);
		if (call->aggdistinct != NIL || call->aggkind != AGGKIND_NORMAL)
			leeway |= LEEWAY_EQUAL;
	}
	return leeway;
}

static int
set_operation_leeway(const Search *scope, Node *node, int number)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;
	Query *query = linitial(scope->levels);

	check_stack_depth();
	if (IsA(node, RangeTblRef))
		return subquery_leeway(
			scope, (Node *) rt_fetch(((RangeTblRef *) node)->rtindex, query->rtable)->subquery,
			number);
	return (operation->groupClauses != NIL ? LEEWAY_EQUAL : 0) |
		   set_operation_leeway(scope, operation->larg, number) |
		   set_operation_leeway(scope, operation->rarg, number);
}

static int
column_leeway(const Search *scope, int number)
{
	Query *query = linitial(scope->levels);
	TargetEntry *target = get_tle_by_resno(query->targetList, (AttrNumber) number);
	int leeway;

	CHECK_FOR_INTERRUPTS();

	/* SEARCH and CYCLE add columns that the query does not have. */
	if (target == NULL)
		return 0;
	if (query->setOperations != NULL)
		return set_operation_leeway(scope, query->setOperations, number);
	leeway = expression_leeway(scope, flatten_group_exprs(NULL, query, (Node *) target->expr));
	if (query->distinctClause != NIL && !query->hasDistinctOn)
		leeway |= LEEWAY_EQUAL;
	return leeway;
}

/*
 * The flags for an output of a query whose views are expanded.  It is counted from 1.  tied has the
 * calls that meet rows in no stated order.
 */
int
leeway_of_column(Query *query, int number, List *tied)
{
	return column_leeway(&(Search){list_make1(query), tied}, number);
}

/* Does the level compare, group, sort or expand its rows by this output? */
static bool
decides_rows(const Query *query, const TargetEntry *target)
{
	List *keys = list_concat_copy(query->groupClause, query->distinctClause);

	if (query_has_limit(query) || query->hasDistinctOn)
		keys = list_concat(keys, query->sortClause);
	foreach_node(WindowClause, window, query->windowClause)
		keys = list_concat(list_concat(keys, window->partitionClause), window->orderClause);
	return (target->ressortgroupref != 0 &&
			get_sortgroupref_clause_noerr(target->ressortgroupref, keys) != NULL) ||
		   expression_returns_set((Node *) target->expr);
}

/* Is any part of the set operation more than a UNION ALL? */
static bool
compares_rows(const Node *node)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) node;

	check_stack_depth();
	return node != NULL && IsA(node, SetOperationStmt) &&
		   (operation->groupClauses != NIL || compares_rows(operation->larg) ||
			compares_rows(operation->rarg));
}

static bool
rows_vary(Node *node, Search *scope)
{
	Query *query = (Query *) node;
	Search inner;
	List *deciding;

	if (node == NULL)
		return false;
	if (IsA(node, CommonTableExpr) && ((CommonTableExpr *) node)->cterecursive &&
		subquery_leeway(scope, ((CommonTableExpr *) node)->ctequery, 0) != 0)
		return true;
	if (!IsA(node, Query))
		return expression_tree_walker(node, rows_vary, scope);

	inner = scope_within(scope, node);
	deciding = list_make2(query->jointree, flatten_group_exprs(NULL, query, query->havingQual));
	foreach_node(RangeTblEntry, rte, query->rtable)
		deciding =
			list_concat(deciding, list_make3(rte->functions, rte->values_lists, rte->tablefunc));
	if (expression_leeway(&inner, (Node *) deciding) & LEEWAY_ORDER)
		return true;
	foreach_node(TargetEntry, target, query->targetList)
	{
		if ((compares_rows(query->setOperations) || decides_rows(query, target)) &&
			(column_leeway(&inner, target->resno) & LEEWAY_ORDER))
			return true;
	}
	return query_tree_walker(query, rows_vary, &inner, QTW_IGNORE_JOINALIASES);
}

/* Does the order of tied rows decide which rows the query has, and not only some columns? */
bool
leeway_of_rows(Query *query, List *tied)
{
	return rows_vary((Node *) query, &(Search){NIL, tied});
}

/* Another aggregate of the same rows, which takes the argument as a float8. */
static Node *
sibling_call(const Aggref *call, Oid function)
{
	Aggref *sibling = copyObjectImpl(call);
	TargetEntry *argument = linitial(sibling->args);
	TypeCacheEntry *type = lookup_type_cache(FLOAT8OID, TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR);

	sibling->aggfnoid = function;
	sibling->aggtype = get_func_rettype(function);
	sibling->aggargtypes = list_make1_oid(FLOAT8OID);
	argument->expr = (Expr *) make_cast((Node *) argument->expr, FLOAT8OID);
	foreach_node(SortGroupClause, clause, sibling->aggdistinct)
	{
		clause->eqop = type->eq_opr;
		clause->sortop = type->lt_opr;
	}
	return (Node *) sibling;
}

static Node *
add_exactly(Node *node, void *arg)
{
	Aggref *call;

	if (node != NULL && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, add_exactly, NULL, 0);
	node = expression_tree_mutator(node, add_exactly, NULL);
	call = (Aggref *) node;
	if (node == NULL || !IsA(node, Aggref) || !aggregate_sums_floats(call))
		return node;
	return float_result(call, sibling_call(call, F_COUNT_ANY),
						sibling_call(call, internal_function("exact_sum")),
						sibling_call(call, internal_function("exact_squares")));
}

/* A copy of the query that adds floats exactly, as a view does that is incremental. */
Query *
leeway_add_exactly(Query *query)
{
	return (Query *) add_exactly((Node *) query, NULL);
}
