/*
 * Questions about analyzed queries.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "util/compat.h"
#include "util/walk.h"

typedef struct ColumnSearch
{
	Query *query;
	int rtindex;
	Index depth;
	Bitmapset *columns;
} ColumnSearch;

static bool
find_levels(Node *node, List **levels)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_levels, levels);
	*levels = lappend(*levels, node);
	return query_tree_walker((Query *) node, find_levels, levels, 0);
}

/* The query and every query within it, wherever it stands. */
List *
query_levels(Query *query)
{
	List *levels = NIL;

	(void) find_levels((Node *) query, &levels);
	return levels;
}

static bool
find_columns(Node *node, ColumnSearch *search)
{
	Index depth = search->depth;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		search->depth++;
		(void) query_tree_walker((Query *) node, find_columns, search, QTW_IGNORE_JOINALIASES);
	}
	else if (IsA(node, Var) && ((Var *) node)->varlevelsup == depth)
	{
		Var *var = (Var *) node;
		RangeTblEntry *rte = rt_fetch(var->varno, search->query->rtable);

		search->depth = 0;
		if (var->varno == search->rtindex)
			search->columns =
				bms_add_member(search->columns, var->varattno < 0 ? SYSTEM_COLUMN : var->varattno);
		else if (rte->rtekind == RTE_JOIN)
			(void) find_columns(var->varattno == 0 ?
									(Node *) rte->joinaliasvars :
									list_nth(rte->joinaliasvars, var->varattno - 1),
								search);
	}
	else
		(void) expression_tree_walker(node, find_columns, search);
	search->depth = depth;
	return false;
}

/* The numbers of the columns that a query reads of one entry in its own range table. */
Bitmapset *
query_columns_read(Query *query, int rtindex)
{
	ColumnSearch search = {query, rtindex, 0, NULL};

	(void) query_tree_walker(query, find_columns, &search, QTW_IGNORE_JOINALIASES);
	return search.columns;
}

static bool
find_outer_cte(Node *node, Index *depth)
{
	bool found;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_CTE &&
			   ((RangeTblEntry *) node)->ctelevelsup >= *depth;
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_outer_cte, depth);
	++*depth;
	found = query_tree_walker((Query *) node, find_outer_cte, depth, QTW_EXAMINE_RTES_BEFORE);
	--*depth;
	return found;
}

static bool
find_outer_var(Node *node, Index *depth)
{
	bool found;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varlevelsup >= *depth;
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_outer_var, depth);
	++*depth;
	found = query_tree_walker((Query *) node, find_outer_var, depth, 0);
	--*depth;
	return found;
}

/* Does a subquery use the columns, or perhaps the WITH items, of a query around it? */
bool
query_refers_outward(Query *query, bool with_ctes)
{
	Index depth = 0;

	return find_outer_var((Node *) query, &depth) ||
		   (with_ctes && find_outer_cte((Node *) query, &depth));
}

/* The target entries that the query returns. */
List *
query_outputs(const Query *query)
{
	List *outputs = NIL;

	foreach_node(TargetEntry, target, query->targetList)
	{
		if (!target->resjunk)
			outputs = lappend(outputs, target);
	}
	return outputs;
}

List *
query_output_expressions(const Query *query)
{
	List *expressions = NIL;

	foreach_node(TargetEntry, target, query_outputs(query))
		expressions = lappend(expressions, target->expr);
	return expressions;
}

TupleDesc
query_result_desc(const Query *query)
{
	return ExecCleanTypeFromTL(query->targetList);
}

/*
 * The WITH item that an entry names.  levels lists the entry's query and then those around it;
 * *cte_levels is set to the same for the query that has the item.
 */
CommonTableExpr *
query_find_cte(List *levels, const RangeTblEntry *rte, List **cte_levels)
{
	*cte_levels = list_copy_tail(levels, (int) rte->ctelevelsup);
	foreach_node(CommonTableExpr, cte, linitial_node(Query, *cte_levels)->cteList)
	{
		if (strcmp(cte->ctename, rte->ctename) == 0)
			return cte;
	}
	elog(ERROR, "could not find WITH item \"%s\"", rte->ctename);
	return NULL;
}

/* A reference to a column, counted from 0, of the one row that an expression reads. */
Var *
column_var(TupleDesc desc, int index)
{
	Form_pg_attribute column = TupleDescAttr(desc, index);

	return makeVar(1, index + 1, column->atttypid, column->atttypmod, column->attcollation, 0);
}
