/*
 * Recursions that only their reader may bring to an end.
 *
 * The server runs a recursion only as far as its rows are asked for, whereas a step stores them
 * all. So a level that stops asking, by LIMIT or EXISTS, is recomputed together with the recursion.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "catalog/definition.h"
#include "ivm/compile/endless.h"
#include "ivm/compile/item.h"
#include "util/compat.h"
#include "util/walk.h"

typedef struct Search
{
	Level *level;
	List *queries; /* the one that is being searched, and those around it */
} Search;

/* Can the first of the queries give a row before a recursion below it has ended? */
static bool
streams_recursion(const Level *level, List *queries, List **seen)
{
	Query *query = linitial(queries);

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (query->sortClause != NIL || query->hasAggs || list_member_ptr(*seen, query))
		return false;
	*seen = lappend(*seen, query);
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		List *inner = NIL;

		if (rte->rtekind == RTE_SUBQUERY)
			inner = lcons(rte->subquery, list_copy(queries));
		else if (rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_VIEW)
			inner = list_make1(view_query(rte->relid));
		else if (rte->rtekind == RTE_CTE && !rte->self_reference && !stand_in_of(level, rte))
		{
			CommonTableExpr *cte = query_find_cte(queries, rte, &inner);

			if (cte->cterecursive)
				return true;
			inner = lcons(cte->ctequery, inner);
		}
		if (inner != NIL && streams_recursion(level, inner, seen))
			return true;
	}
	return false;
}

static bool search_node(Node *node, Search *search);

/* stops: the query's reader, or its own LIMIT, may want no more rows. */
static bool
search_query(Search *search, bool stops)
{
	List *seen = NIL;

	if (stops && streams_recursion(search->level, search->queries, &seen))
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
	List *seen = NIL;

	if (node == NULL)
		return false;
	is_exists = IsA(node, SubLink) && ((SubLink *) node)->subLinkType == EXISTS_SUBLINK;
	if (is_exists)
		node = ((SubLink *) node)->subselect;
	if (!IsA(node, Query))
		return expression_tree_walker(node, search_node, search);

	inner = (Search){search->level, lcons(node, list_copy(search->queries))};
	if (!query_refers_outward((Query *) node, false))
		return is_exists && streams_recursion(search->level, inner.queries, &seen);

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
