/*
 * Breaking a query's ties the way a view did.
 *
 * LIMIT, DISTINCT ON and row_number() may take rows in any order that their sort keys allow.  Each
 * gets one more key, after its own, so the query's result is still one that it could have given.
 * The key prefers the rows that the view has; see tie_breaker.c.
 *
 * A list called "shown" has an expression for each column of the view, or NULL if the column cannot
 * be computed at that level of the query.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parse_clause.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/step/expr.h"
#include "ivm/verify/tie_breaker.h"
#include "ivm/verify/ties.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/walk.h"

static List *
append_key(Query *query, List *order, Node *value)
{
	TypeCacheEntry *type = lookup_type_cache(INT8OID, TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR);
	SortGroupClause *clause = makeNode(SortGroupClause);

	clause->tleSortGroupRef =
		assignSortGroupRef(query_add_target(query, value, true), query->targetList);
	clause->eqop = type->eq_opr;
	clause->sortop = type->lt_opr;
	return lappend(list_copy(order), clause);
}

static Node *
window_call(Oid function, Index window, bool is_aggregate)
{
	WindowFunc *call = makeNode(WindowFunc);

	call->winfnoid = function;
	call->wintype = INT8OID;
	call->winref = window;
	call->winstar = call->winagg = is_aggregate;
	return (Node *) call;
}

/* Make the query one that only sorts and limits the rows of a subquery, which does the rest. */
static void
split_off_limit(Query *query)
{
	Query *inner = copyObject(query);
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	RangeTblRef *item = makeNode(RangeTblRef);
	Query *outer = makeNode(Query);

	IncrementVarSublevelsUp((Node *) inner, 1, 1);
	inner->limitCount = inner->limitOffset = NULL;
	inner->limitOption = LIMIT_OPTION_COUNT;
	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = inner;
	rte->eref = makeAlias("limited", NIL);
	rte->inFromCl = true;
	item->rtindex = 1;
	foreach_node(TargetEntry, target, inner->targetList)
	{
		TargetEntry *own = flatCopyTargetEntry(target);

		own->expr = (Expr *) makeVarFromTargetEntry(1, target);
		outer->targetList = lappend(outer->targetList, own);
		target->resjunk = false;
		target->resname = psprintf("c%d", target->resno);
		rte->eref->colnames = lappend(rte->eref->colnames, makeString(target->resname));
	}

	outer->commandType = CMD_SELECT;
	outer->canSetTag = query->canSetTag;
	outer->rtable = list_make1(rte);
	outer->jointree = makeFromExpr(list_make1(item), NULL);
	outer->sortClause = query->sortClause;
	outer->limitCount = query->limitCount;
	outer->limitOffset = query->limitOffset;
	outer->limitOption = query->limitOption;
	*query = *outer;
}

/* Leave out what reads an output that the query lacks, or that a set operation has cast. */
static List *
fitting(const Query *query, List *shown)
{
	List *own = NIL;

	foreach_ptr(Node, value, shown)
	{
		bool fits = true;

		foreach_node(Var, var, expr_vars(value))
		{
			TargetEntry *target = get_tle_by_resno(query->targetList, var->varattno);

			fits &= target != NULL && var->vartype == exprType((Node *) target->expr);
		}
		own = lappend(own, fits ? value : NULL);
	}
	return own;
}

/* From expressions over the query's outputs to ones that the query itself can compute. */
static List *
over_targets(const Query *query, List *shown)
{
	List *targets = get_tlist_exprs(query->targetList, true);
	List *own = NIL;

	foreach_ptr(Node, value, shown)
	{
		value = expr_substitute(value, targets);
		if (expression_returns_set(value) || contain_volatile_functions(value) ||
			checkExprHasSubLink(value))
			value = NULL;
		own = lappend(own, value);
	}
	return own;
}

static void
break_ties_of_limit(const Target *view, Query *query, List *shown)
{
	WindowClause *peers = makeNode(WindowClause);
	int64 limit;
	int64 offset;
	TieBreaker *breaker;

	/* A further key would part the peers that WITH TIES keeps together. */
	if (!query_has_limit(query) || !query_limits(query, &limit, &offset) ||
		query->limitOption == LIMIT_OPTION_WITH_TIES || query->rowMarks != NIL)
		return;
	breaker = tie_breaker_create(view, shown, -1);
	if (breaker == NULL)
		return;
	split_off_limit(query);
	peers->orderClause = copyObject(query->sortClause);
	peers->frameOptions = FRAMEOPTION_DEFAULTS;
	peers->winref = 1;
	query->windowClause = list_make1(peers);
	query->hasWindowFuncs = true;
	query->sortClause = append_key(
		query, query->sortClause,
		tie_breaker_limit_key(breaker, window_call(F_RANK_, peers->winref, false),
							  window_call(F_COUNT_, peers->winref, true), offset, limit));
}

static void
break_ties_of_distinct_on(const Target *view, Query *query, List *shown)
{
	TieBreaker *breaker = tie_breaker_create(view, shown, -1);
	List *order = list_concat_unique(list_copy(query->sortClause), query->distinctClause);

	if (breaker != NULL)
		query->sortClause =
			append_key(query, order,
					   tie_breaker_key(breaker, get_sortgrouplist_exprs(order, query->targetList)));
}

static bool
find_window_calls(Node *node, List **calls)
{
	if (node != NULL && IsA(node, WindowFunc))
		*calls = lappend(*calls, node);
	return expression_tree_walker(node, find_window_calls, (void *) calls);
}

/* Does the window's frame count rows, with no regard to which are peers? */
static bool
frame_ignores_peers(const WindowClause *window)
{
	return (window->frameOptions & FRAMEOPTION_ROWS) &&
		   !(window->frameOptions & (FRAMEOPTION_EXCLUDE_GROUP | FRAMEOPTION_EXCLUDE_TIES));
}

static bool
is_one_of(Oid function, const char *names)
{
	return function < FirstGenbkiObjectId &&
		   strstr(names, psprintf(" %s ", get_func_name(function)));
}

/*
 * The calls of a window that take peers one by one, if row_number() is among them.  They have to
 * agree on an order, so there are none if a call is left over that could tell it.
 */
static List *
numbering_calls(const Query *query, const WindowClause *window)
{
	List *all = NIL;
	List *calls = NIL;
	bool has_numbers = false;

	(void) find_window_calls((Node *) query->targetList, &all);
	foreach_node(WindowFunc, call, all)
	{
		if (call->winref != window->winref ||
			is_one_of(call->winfnoid, " rank dense_rank percent_rank cume_dist "))
			continue;
		has_numbers |= call->winfnoid == F_ROW_NUMBER;
		if (is_one_of(call->winfnoid, " row_number ntile lag lead ") ||
			(call->winagg && frame_ignores_peers(window)))
			calls = lappend(calls, call);
		else if (!call->winagg || (window->frameOptions & FRAMEOPTION_ROWS))
			return NIL;
	}
	return has_numbers ? calls : NIL;
}

/*
 * Break the ties of a window's numbering calls.  They move to a window of their own, since the
 * others must keep their peers.
 */
static void
break_ties_of_window(const Target *view, Query *query, const WindowClause *window, List *shown)
{
	List *calls = numbering_calls(query, window);
	WindowClause *own = makeNode(WindowClause);
	List *values = NIL;
	int position = -1;
	TieBreaker *breaker;

	foreach_ptr(Node, value, shown)
	{
		if (list_member(calls, value) && ((WindowFunc *) value)->winfnoid == F_ROW_NUMBER)
			position = foreach_current_index(value);
		values = lappend(values, contain_windowfuncs(value) ? NULL : value);
	}
	if (calls == NIL)
		return;
	breaker = tie_breaker_create(view, values, position);
	if (breaker == NULL)
		return;
	own->partitionClause = copyObject(window->partitionClause);
	own->orderClause = append_key(
		query, copyObject(window->orderClause),
		tie_breaker_key(breaker, get_sortgrouplist_exprs(
									 list_concat_copy(window->partitionClause, window->orderClause),
									 query->targetList)));
	own->frameOptions = FRAMEOPTION_DEFAULTS;
	if (frame_ignores_peers(window))
	{
		own->frameOptions = window->frameOptions;
		own->startOffset = copyObject(window->startOffset);
		own->endOffset = copyObject(window->endOffset);
	}
	own->winref = list_length(query->windowClause) + 1;
	query->windowClause = lappend(query->windowClause, own);
	foreach_node(WindowFunc, call, calls)
		call->winref = own->winref;
}

static bool
reads_beyond_item(Node *node, int *rtindex)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varno != *rtindex || ((Var *) node)->varlevelsup > 0 ||
			   ((Var *) node)->varattno < 1;
	return IsA(node, Aggref) || IsA(node, WindowFunc) || IsA(node, GroupingFunc) ||
		   expression_tree_walker(node, reads_beyond_item, rtindex);
}

static void
forget_item(Var *var, int outward, void *arg)
{
	*var = *makeVar(1, var->varattno, var->vartype, var->vartypmod, var->varcollid, 0);
}

/* What can be computed from one item of FROM alone, over that item's outputs. */
static List *
over_item(Query *query, int rtindex, List *shown)
{
	List *own = NIL;

	foreach_ptr(Node, value, shown)
	{
		value = flatten_group_exprs(NULL, query, copyObject(value));
		value = flatten_join_alias_vars(NULL, query, value);
		if (reads_beyond_item(value, &rtindex) || expr_vars(value) == NIL)
			value = NULL;
		expr_visit_vars(value, forget_item, NULL);
		own = lappend(own, value);
	}
	return own;
}

/* The levels of an item of FROM, starting with its own; or NIL if it is no query. */
static List *
levels_of_item(List *levels, int rtindex)
{
	RangeTblEntry *rte = rt_fetch(rtindex, linitial_node(Query, levels)->rtable);
	CommonTableExpr *cte;
	List *around;

	if (rte->rtekind == RTE_SUBQUERY)
		return lcons(rte->subquery, list_copy(levels));
	if (rte->rtekind != RTE_CTE)
		return NIL;
	cte = query_find_cte(levels, rte, &around);
	return cte->cterecursive ? NIL : lcons(cte->ctequery, around);
}

/* Do the level's rows come from a sorted subquery?  A view lets that order decide their ties. */
static bool
reads_in_order(List *levels)
{
	do
	{
		int item = query_sole_item(linitial(levels));

		if (item == 0)
			return false;
		levels = levels_of_item(levels, item);
		if (levels == NIL)
			return false;
		if (linitial_node(Query, levels)->sortClause != NIL)
			return true;
	} while (query_only_filters(linitial(levels)));
	return false;
}

/*
 * Break the ties of the first of the levels, and of its items.  shown is over that level's outputs.
 */
static void
break_ties_of_level(const Target *view, List *levels, List *shown)
{
	Query *query = linitial(levels);
	bool has_order = reads_in_order(levels);
	List *own;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	shown = fitting(query, shown);
	if (!has_order || query->sortClause != NIL)
		break_ties_of_limit(view, query, shown);
	own = over_targets(query, shown);
	if (query->hasDistinctOn && !query->hasTargetSRFs && !has_order)
		break_ties_of_distinct_on(view, query, own);
	foreach_node(WindowClause, window, list_copy(query->windowClause))
	{
		if (!has_order || window->orderClause != NIL)
			break_ties_of_window(view, query, window, own);
	}
	for (int i = 1; i <= list_length(query->rtable); i++)
	{
		List *inner = levels_of_item(levels, i);
		List *passed = query->setOperations != NULL ? shown : over_item(query, i, own);

		if (inner != NIL && list_difference_ptr(passed, list_make1(NULL)) != NIL)
			break_ties_of_level(view, inner, passed);
	}
}

/*
 * Change a query whose views are expanded so that it prefers the view's rows, and call a function
 * that runs it.  shown is over its outputs.  An error that the data causes there is passed over.
 */
void
ties_attempt(Query *query, List *shown, const Target *view, void (*work)(void *), void *arg)
{
	PG_TRY();
	{
		break_ties_of_level(view, list_make1(query), shown);
		(void) attempt(work, arg);
	}
	PG_FINALLY();
	{
		tie_breakers_forget();
	}
	PG_END_TRY();
}
