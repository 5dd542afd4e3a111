/*
 * A stored query as SQL in which other relations can be named.
 *
 * The new table may have its columns in another order, so a query passes to it by the columns'
 * names, as text.  Each relation in that text has its schema, and an alias by which the rest of the
 * query knows it.  So only the names in FROM have to change, and the parser finds those.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "utils/builtins.h"

#include "catalog/definition.h"
#include "define/rebind.h"
#include "define/respell.h"
#include "util/compat.h"
#include "util/role.h"
#include "util/walk.h"

char *
respell_definition(const char *name)
{
	Query *query = definition_load(name);
	SavedRole saved;
	char *sql;

	foreach_node(Query, level, query_levels(query))
	{
		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			if (rte->rtekind == RTE_RELATION && rte->alias == NULL)
				rte->alias = makeAlias(rte->eref->aliasname, NIL);
		}
	}

	/* No schema of a user's is on this role's path. */
	role_enter_internal(&saved);
	sql = rebind_sql_of(query);
	role_leave(&saved);
	return sql;
}

static bool
find_relations(Node *node, List **found)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeVar) && ((RangeVar *) node)->schemaname != NULL)
		*found = lappend(*found, node);
	return raw_expression_tree_walker(node, find_relations, found);
}

static int
compare_locations(const ListCell *a, const ListCell *b)
{
	return lfirst_node(RangeVar, a)->location - lfirst_node(RangeVar, b)->location;
}

/* In text from respell_definition(), replace each of some qualified names by its counterpart. */
char *
respell(const char *sql, List *from, List *to)
{
	List *relations = NIL;
	StringInfoData result;
	SavedRole saved;
	int copied = 0;

	/* The caller's settings must not bear on how strings are read, or names quoted. */
	role_enter_internal(&saved);
	(void) find_relations(linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt,
						  &relations);
	list_sort(relations, compare_locations);
	initStringInfo(&result);
	foreach_node(RangeVar, relation, relations)
	{
		const char *name = quote_qualified_identifier(relation->schemaname, relation->relname);

		foreach_ptr(char, old, from)
		{
			if (strcmp(old, name) != 0)
				continue;
			appendBinaryStringInfo(&result, sql + copied, relation->location - copied);
			appendStringInfoString(&result, list_nth(to, foreach_current_index(old)));
			copied = relation->location + (int) strlen(name);
			break;
		}
	}
	appendStringInfoString(&result, sql + copied);
	role_leave(&saved);
	return result.data;
}
