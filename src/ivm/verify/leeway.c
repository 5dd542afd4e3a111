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
#include "util/compat.h"
#include "util/role.h"
#include "util/walk.h"

typedef struct Search
{
	List *levels; /* the query that an expression is in, and then those around it */
	int leeway;
} Search;

static int column_leeway(List *levels, int number);
static bool find_leeway(Node *node, Search *search);

static int
expression_leeway(List *levels, Node *node)
{
	Search search = {levels, 0};

	(void) find_leeway(node, &search);
	return search.leeway;
}

static int
subquery_leeway(List *levels, Node *query, int number)
{
	return column_leeway(lcons(query, list_copy(levels)), number);
}

static int
var_leeway(List *levels, const Var *var)
{
	Query *query;
	RangeTblEntry *rte;

	levels = list_copy_tail(levels, (int) var->varlevelsup);
	query = linitial(levels);
	rte = rt_fetch(var->varno, query->rtable);
	if (var->varattno < 1)
		return 0;
	if (rte->rtekind == RTE_SUBQUERY)
		return subquery_leeway(levels, (Node *) rte->subquery, var->varattno);
	if (rte->rtekind == RTE_JOIN)
		return expression_leeway(levels, list_nth(rte->joinaliasvars, var->varattno - 1));
	if (rte->rtekind == RTE_CTE)
	{
		List *around;
		CommonTableExpr *cte = query_find_cte(levels, rte, &around);

		if (!list_member_ptr(levels, cte->ctequery))
			return subquery_leeway(around, cte->ctequery, var->varattno);
	}
	return 0;
}

/* For a call of a plain aggregate, also as a window function. */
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

static bool
find_leeway(Node *node, Search *search)
{
	if (node == NULL)
		return false;
	if (is_group_key(linitial(search->levels), node) && !key_has_one_image(node))
		search->leeway |= LEEWAY_EQUAL;
	if (IsA(node, Var))
		search->leeway |= var_leeway(search->levels, (Var *) node);
	else if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == EXPR_SUBLINK)
		search->leeway |= subquery_leeway(search->levels, ((SubLink *) node)->subselect, 1);
	else if (IsA(node, WindowFunc) && ((WindowFunc *) node)->winagg)
		search->leeway |= aggregate_leeway(((WindowFunc *) node)->winfnoid, exprType(node));
	else if (IsA(node, Aggref))
	{
		Aggref *call = (Aggref *) node;

		if (call->aggkind == AGGKIND_NORMAL)
			search->leeway |= aggregate_leeway(call->aggfnoid, call->aggtype);
		if (call->aggdistinct != NIL || call->aggkind != AGGKIND_NORMAL)
			search->leeway |= LEEWAY_EQUAL;
	}
	return expression_tree_walker(node, find_leeway, search);
}

static int
set_operation_leeway(List *levels, Node *node, int number)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;
	Query *query = linitial(levels);

	check_stack_depth();
	if (IsA(node, RangeTblRef))
		return subquery_leeway(
			levels, (Node *) rt_fetch(((RangeTblRef *) node)->rtindex, query->rtable)->subquery,
			number);
	return (operation->groupClauses != NIL ? LEEWAY_EQUAL : 0) |
		   set_operation_leeway(levels, operation->larg, number) |
		   set_operation_leeway(levels, operation->rarg, number);
}

static int
column_leeway(List *levels, int number)
{
	Query *query = linitial(levels);
	TargetEntry *target = get_tle_by_resno(query->targetList, (AttrNumber) number);
	int leeway;

	CHECK_FOR_INTERRUPTS();

	/* SEARCH and CYCLE add columns that the query does not have. */
	if (target == NULL)
		return 0;
	if (query->setOperations != NULL)
		return set_operation_leeway(levels, query->setOperations, number);
	leeway = expression_leeway(levels, flatten_group_exprs(NULL, query, (Node *) target->expr));
	if (query->distinctClause != NIL && !query->hasDistinctOn)
		leeway |= LEEWAY_EQUAL;
	return leeway;
}

/* The flags for an output of a query whose views are expanded.  It is counted from 1. */
int
leeway_of_column(Query *query, int number)
{
	return column_leeway(list_make1(query), number);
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
