/*
 * Which of a query's inputs pass all their columns on, by way of *.
 *
 * The server expands * when it binds a query, so a stored query no longer shows it.  A flow
 * therefore keeps the numbers of those inputs.  They are counted depth first through FROM clauses,
 * WITH queries and set operations, which gives the same numbers after a rename or a restore.
 * growth/splice.c counts in the same way.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "parser/parsetree.h"
#include "parser/scansup.h"

#include "source/stars.h"
#include "util/compat.h"
#include "util/walk.h"

typedef struct Search
{
	const char *text; /* that the query's locations point into, or NULL */
	List *leaves;
} Search;

static void search_query(Search *search, List *levels, bool is_starred);

static const char *
skip_spaces(const char *at)
{
	while (scanner_isspace(*at))
		at++;
	return at;
}

static const char *
skip_identifier(const char *at)
{
	bool is_quoted = false;

	for (; *at != '\0'; at++)
	{
		if (*at == '"')
			is_quoted = !is_quoted;
		else if (!is_quoted && !isalnum((unsigned char) *at) && *at != '_' && *at != '$' &&
				 !IS_HIGHBIT_SET(*at))
			break;
	}
	return at;
}

/* Is the column reference that starts here * or name.*?  That of "TABLE name" has no location. */
static bool
is_star(const char *text, int location)
{
	const char *at;

	if (location < 0)
		return true;
	for (at = text + location; *at != '*'; at = skip_spaces(at + 1))
	{
		at = skip_spaces(skip_identifier(at));
		if (*at != '.')
			return false;
	}
	return true;
}

static bool
has_star_for(const Search *search, const Query *level, int rtindex)
{
	if (search->text == NULL)
		return false;
	foreach_node(TargetEntry, target, query_outputs(level))
	{
		const Var *var = (const Var *) target->expr;

		if (IsA(var, Var) && var->varlevelsup == 0 && var->varno == rtindex && var->varattno > 0 &&
			is_star(search->text, var->location))
			return true;
	}
	return false;
}

static void
search_entry(Search *search, List *levels, int rtindex, bool is_starred)
{
	Query *level = linitial(levels);
	RangeTblEntry *rte = rt_fetch(rtindex, level->rtable);

	if (rte->rtekind == RTE_SUBQUERY)
		search_query(search, lcons(rte->subquery, list_copy(levels)), is_starred);
	else if (rte->rtekind == RTE_CTE && !rte->self_reference)
	{
		List *outer;
		const CommonTableExpr *cte = query_find_cte(levels, rte, &outer);

		search_query(search, lcons(cte->ctequery, list_copy(outer)),
					 is_starred && !cte->cterecursive);
	}
	else if (rte->rtekind == RTE_RELATION || rte->rtekind == RTE_FUNCTION)
	{
		Leaf *leaf = palloc(sizeof(Leaf));

		*leaf = (Leaf){list_length(search->leaves), level, rtindex, rte, is_starred};
		search->leaves = lappend(search->leaves, leaf);
	}
}

/* The node is part of a join tree or of a tree of set operations. */
static void
search_node(Search *search, List *levels, const Node *node, bool is_starred)
{
	const Query *level = linitial(levels);

	check_stack_depth();
	if (IsA(node, SetOperationStmt))
	{
		const SetOperationStmt *operation = (const SetOperationStmt *) node;

		is_starred &= operation->op == SETOP_UNION;
		search_node(search, levels, operation->larg, is_starred);
		search_node(search, levels, operation->rarg, is_starred);
	}
	else if (IsA(node, JoinExpr))
	{
		search_node(search, levels, ((const JoinExpr *) node)->larg, is_starred);
		search_node(search, levels, ((const JoinExpr *) node)->rarg, is_starred);
	}
	else
	{
		int rtindex = castNode(RangeTblRef, unconstify(Node *, node))->rtindex;

		search_entry(search, levels, rtindex,
					 is_starred &&
						 (level->setOperations != NULL || has_star_for(search, level, rtindex)));
	}
}

/* Search the first of the levels.  The others are the queries around it. */
static void
search_query(Search *search, List *levels, bool is_starred)
{
	const Query *level = linitial(levels);

	if (level->setOperations != NULL)
		search_node(search, levels, level->setOperations, is_starred);
	foreach_ptr(Node, item, level->jointree->fromlist)
		search_node(search, levels, item, is_starred);
}

/* The numbers of the starred leaves of a query that has just been bound from this text. */
List *
stars_find(Query *query, const char *text)
{
	Search search = {text};
	List *stars = NIL;

	search_query(&search, list_make1(query), true);
	foreach_ptr(Leaf, leaf, search.leaves)
	{
		if (leaf->is_starred)
			stars = lappend_int(stars, leaf->number);
	}
	return stars;
}

/* All Leafs of a stored query, given what stars_find() returned for it. */
List *
stars_list_leaves(Query *query, List *stars)
{
	Search search = {NULL};

	search_query(&search, list_make1(query), false);
	foreach_ptr(Leaf, leaf, search.leaves)
		leaf->is_starred = list_member_int(stars, leaf->number);
	return search.leaves;
}
