/*
 * A WITH item as a query of its own.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "ivm/compile/standalone.h"
#include "util/compat.h"
#include "util/walk.h"

typedef struct NameSearch
{
	const char *name;
	Index depth; /* how far out the query is that has the named item */
} NameSearch;

static bool
reads_name(Node *node, NameSearch *search)
{
	RangeTblEntry *rte = (RangeTblEntry *) node;
	bool found;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return rte->rtekind == RTE_CTE && rte->ctelevelsup == search->depth &&
			   strcmp(rte->ctename, search->name) == 0;
	if (!IsA(node, Query))
		return expression_tree_walker(node, reads_name, search);
	search->depth++;
	found = query_tree_walker((Query *) node, reads_name, search, QTW_EXAMINE_RTES_BEFORE);
	search->depth--;
	return found;
}

/*
 * List a WITH item and the siblings that it needs, in their order.  Each reads only earlier ones.
 */
static List *
items_needed(List *siblings, CommonTableExpr *cte)
{
	List *needed = NIL;

	for (int i = list_length(siblings) - 1; i >= 0; i--)
	{
		CommonTableExpr *sibling = list_nth(siblings, i);

		if (sibling == cte || reads_name((Node *) needed, &(NameSearch){sibling->ctename}))
			needed = lcons(sibling, needed);
	}
	return needed;
}

/* Add the output row_number() OVER (). */
static void
add_count(Query *query)
{
	WindowClause *window = makeNode(WindowClause);
	WindowFunc *call = makeNode(WindowFunc);

	window->frameOptions = FRAMEOPTION_DEFAULTS;
	window->winref = call->winref = 1;
	call->winfnoid = F_ROW_NUMBER;
	call->wintype = INT8OID;
	query->windowClause = list_make1(window);
	query->hasWindowFuncs = true;
	(void) query_add_target(query, (Node *) call, false);
}

/*
 * A query for the numbered columns of the item that an entry of the first of the queries names.
 * with_count adds a column that counts the rows as they come.
 *
 * NULL if the item reads one of a query further out, or if something volatile would run twice.
 */
Query *
standalone_query(List *queries, const RangeTblEntry *rte, List *numbers, bool with_count)
{
	CommonTableExpr *cte = query_find_cte(queries, rte, &queries);
	Query *query = query_of_name(cte->ctename, 0);
	RangeTblEntry *entry = copyObjectImpl(rte);

	entry->ctelevelsup = 0;
	query->rtable = list_make1(entry);
	query->cteList = copyObject(items_needed(linitial_node(Query, queries)->cteList, cte));
	query->hasRecursive = true;
	foreach_int(number, numbers)
		(void) query_add_target(query,
								(Node *) makeVar(1, (AttrNumber) number,
												 list_nth_oid(rte->coltypes, number - 1),
												 list_nth_int(rte->coltypmods, number - 1),
												 list_nth_oid(rte->colcollations, number - 1), 0),
								false);
	if (with_count)
		add_count(query);

	if ((with_count || list_length(query->cteList) > 1) &&
		contain_volatile_functions((Node *) query))
		return NULL;
	return query_refers_outward(query, true) ? NULL : query;
}
