/*
 * Subqueries that are only another way to write a constant.
 *
 * LIMIT, OFFSET and the bounds of a window's frame are compiled only if they are constants.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "ivm/compile/constant.h"
#include "util/compat.h"
#include "util/walk.h"

/* The one value of a subquery that has neither FROM nor WHERE, as in (SELECT 5); else NULL. */
static Node *
sole_value(const SubLink *link)
{
	Query *query = castNode(Query, link->subselect);
	Node *value;

	if (link->subLinkType != EXPR_SUBLINK || query->rtable != NIL || query->hasSubLinks ||
		query->jointree->quals != NULL || !query_only_filters(query) ||
		query_refers_outward(query, false))
		return NULL;
	value = linitial(query_output_expressions(query));
	return contain_mutable_functions(value) ? NULL : value;
}

static Node *
fold(Node *node, void *arg)
{
	Node *value;

	if (node == NULL || IsA(node, Query))
		return node;
	if (IsA(node, SubLink) && (value = sole_value((SubLink *) node)) != NULL)
		return value;
	return expression_tree_mutator(node, fold, arg);
}

/* The queries, of which the first has such subqueries replaced in those clauses. */
List *
constants_fold(List *queries)
{
	Query *query = linitial(queries);
	Query *copy;

	if (!query->hasSubLinks)
		return queries;
	copy = palloc(sizeof(Query));
	*copy = *query;
	copy->limitCount = fold(query->limitCount, NULL);
	copy->limitOffset = fold(query->limitOffset, NULL);
	copy->windowClause = copyObject(query->windowClause);
	foreach_node(WindowClause, clause, copy->windowClause)
	{
		clause->startOffset = fold(clause->startOffset, NULL);
		clause->endOffset = fold(clause->endOffset, NULL);
	}
	return lcons(copy, list_copy_tail(queries, 1));
}
