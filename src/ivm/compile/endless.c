/*
 * Recursions that only their reader may bring to an end.
 *
 * The server runs a recursion only as far as its rows are asked for, whereas a step stores them
 * all. So a level that stops asking, by LIMIT or EXISTS, is recomputed together with the recursion.
 * Where the recursion is likely to end by itself, its step is marked for rules/runaway.c instead.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "catalog/definition.h"
#include "ivm/compile/endless.h"
#include "ivm/compile/item.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/walk.h"

typedef struct Search
{
	Level *level;
	List *queries; /* the one that is being searched, and those around it */
} Search;

/* Does a recursive term go on from every row, with no join or condition that could end it? */
static bool
is_unchecked(const CommonTableExpr *cte)
{
	const Query *item = castNode(Query, cte->ctequery);
	const Node *right = castNode(SetOperationStmt, item->setOperations)->rarg;
	const Query *term;

	if (cte->cycle_clause != NULL || !IsA(right, RangeTblRef))
		return false;
	term = rt_fetch(((const RangeTblRef *) right)->rtindex, item->rtable)->subquery;
	return term->jointree->quals == NULL && query_sole_item(term) != 0 &&
		   rt_fetch(query_sole_item(term), term->rtable)->self_reference;
}

static List *
collect_streamed(const Level *level, List *queries, bool ignores_sort, List **seen)
{
	Query *query = linitial(queries);
	List *recursions = NIL;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if ((query->sortClause != NIL && !ignores_sort) || query->hasAggs ||
		list_member_ptr(*seen, query))
		return NIL;
	*seen = lappend(*seen, query);
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		List *inner = NIL;

		if (rte->rtekind == RTE_SUBQUERY)
			inner = lcons(rte->subquery, list_copy(queries));
		else if (rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_VIEW)
			inner = list_make1(view_query(rte->relid));
		else if (rte->rtekind == RTE_CTE && !rte->self_reference && !cte_substitute_of(level, rte))
		{
			CommonTableExpr *cte = query_find_cte(queries, rte, &inner);

			if (cte->cterecursive)
				recursions = lappend(recursions, cte);
			inner = lcons(cte->ctequery, inner);
		}
		if (inner != NIL)
			recursions = list_concat(recursions, collect_streamed(level, inner, false, seen));
	}
	return recursions;
}

/*
 * The recursive items that need not have ended when the first of the queries gives a row.  The
 * server drops the ORDER BY of a query under EXISTS.
 */
static List *
streamed_recursions(const Level *level, List *queries, bool is_exists)
{
	List *seen = NIL;

	return collect_streamed(level, queries, is_exists, &seen);
}

/*
 * Does the sublink read an unchecked recursion?  It may stop at the first row that decides it, so
 * the query can end all the same.  Any other recursion usually ends by itself, and is only noted.
 */
static bool
streams_unchecked(const Search *search, const SubLink *link)
{
	Compiler *compiler = search->level->compiler;
	List *queries = lcons(link->subselect, list_copy(search->queries));

	foreach_node(CommonTableExpr, cte,
				 streamed_recursions(search->level, queries, link->subLinkType == EXISTS_SUBLINK))
	{
		if (is_unchecked(cte))
			return true;
		if (link->subLinkType != ARRAY_SUBLINK)
			compiler->cut_short = strings_add(compiler->cut_short, cte->ctename);
	}
	return false;
}

static bool search_node(Node *node, Search *search);

/*
 * Search a query for a recursion that is cut short.  stops: its reader or its LIMIT may stop early.
 */
static bool
search_query(Search *search, bool stops)
{
	if (stops && streamed_recursions(search->level, search->queries, false) != NIL)
		return true;
	return query_tree_walker(linitial_node(Query, search->queries), search_node, search,
							 QTW_IGNORE_JOINALIASES);
}

/* A subquery that stands on its own is searched when it is compiled, but not for its reader. */
static bool
search_node(Node *node, Search *search)
{
	bool is_exists;
	Search inner;

	if (node == NULL)
		return false;
	if (IsA(node, SubLink) && streams_unchecked(search, (SubLink *) node))
		return true;
	is_exists = IsA(node, SubLink) && ((SubLink *) node)->subLinkType == EXISTS_SUBLINK;
	if (is_exists)
		node = ((SubLink *) node)->subselect;
	if (!IsA(node, Query))
		return expression_tree_walker(node, search_node, search);

	inner = (Search){search->level, lcons(node, list_copy(search->queries))};
	if (!query_refers_outward((Query *) node, false))
		return is_exists && streamed_recursions(search->level, inner.queries, true) != NIL;

	/* A correlated EXISTS reads to the end for any row that has no partner. */
	return search_query(&inner, !is_exists && ((Query *) node)->limitCount != NULL);
}

/* Have the level recomputed if it, or a correlated subquery of it, may cut a recursion short. */
void
endless_refuse(Level *level)
{
	if (search_query(&(Search){level, level->queries}, level->query->limitCount != NULL))
		level_fail(level, "a recursion may end only by its LIMIT or EXISTS");
}

/* Does the level hand on the rows of a recursion that a subquery around it may cut short? */
bool
endless_is_streamed(const Level *level)
{
	if (level->compiler->cut_short == NIL)
		return false;
	foreach_node(CommonTableExpr, cte, streamed_recursions(level, level->queries, false))
	{
		if (strings_contain(level->compiler->cut_short, cte->ctename))
			return true;
	}
	return false;
}
