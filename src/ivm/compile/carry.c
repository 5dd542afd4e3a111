/*
 * Carrying columns of our own through a recursive term.
 *
 * The term may read its item through subqueries and WITH items.  Each query on that way gets more
 * outputs, which hand on the last columns of the row that it was made of.  A query that makes a row
 * of several cannot do that.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "ivm/compile/carry.h"
#include "util/compat.h"
#include "util/walk.h"

typedef struct Carrier
{
	Level *level; /* of the item's UNION */
	const CommonTableExpr *cte;
	List *columns; /* Vars of the types to carry */
	List *widened; /* the queries that have them */
} Carrier;

static void widen_query(Carrier *self, List *queries);

/* An entry's query and those around it, if it is a subquery or a plain WITH item of the term. */
static List *
entry_queries(const Carrier *self, List *queries, const RangeTblEntry *rte)
{
	const CommonTableExpr *cte;

	if (rte->rtekind == RTE_SUBQUERY)
		return lcons(rte->subquery, list_copy(queries));
	if (rte->rtekind != RTE_CTE)
		return NIL;
	cte = query_find_cte(queries, rte, &queries);
	if (cte->cterecursive || list_length(queries) < list_length(self->level->queries))
		return NIL;
	return lcons(cte->ctequery, queries);
}

/* Is the entry the item, or made of its rows? */
static bool
leads_to_item(const Carrier *self, List *queries, const RangeTblEntry *rte)
{
	List *inner = entry_queries(self, queries, rte);

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (inner == NIL)
		return rte->rtekind == RTE_CTE && query_find_cte(queries, rte, &inner) == self->cte;
	foreach_node(RangeTblEntry, entry, linitial_node(Query, inner)->rtable)
	{
		if (leads_to_item(self, inner, entry))
			return true;
	}
	return false;
}

/* Give an entry the columns.  Returns how many it has before them. */
static int
widen_entry(Carrier *self, List *queries, const RangeTblEntry *rte)
{
	List *inner = entry_queries(self, queries, rte);

	if (inner == NIL)
		return list_length(rte->coltypes);
	widen_query(self, inner);
	return list_length(query_outputs(linitial(inner))) - list_length(self->columns);
}

static void
add_column_types(const Carrier *self, SetOperationStmt *operation)
{
	foreach_node(Var, column, self->columns)
	{
		operation->colTypes = lappend_oid(operation->colTypes, column->vartype);
		operation->colTypmods = lappend_int(operation->colTypmods, -1);
		operation->colCollations = lappend_oid(operation->colCollations, column->varcollid);
	}
}

static void
widen_branches(Carrier *self, List *queries, Node *tree)
{
	SetOperationStmt *operation = (SetOperationStmt *) tree;

	check_stack_depth();
	if (IsA(tree, RangeTblRef))
	{
		(void) widen_entry(
			self, queries,
			rt_fetch(((RangeTblRef *) tree)->rtindex, linitial_node(Query, queries)->rtable));
		return;
	}
	if (operation->op != SETOP_UNION || !operation->all)
		level_fail(self->level, "its recursive term has UNION, INTERSECT or EXCEPT");
	add_column_types(self, operation);
	widen_branches(self, queries, operation->larg);
	widen_branches(self, queries, operation->rarg);
}

/* Add outputs for the columns of an entry that has so many before them. */
static void
add_outputs(const Carrier *self, Query *query, int rtindex, int before)
{
	List *junk = list_difference_ptr(query->targetList, query_outputs(query));

	query->targetList = query_outputs(query);
	foreach_node(Var, column, self->columns)
		(void) query_add_target(
			query,
			(Node *) makeVar(rtindex, (AttrNumber) (before + foreach_current_index(column) + 1),
							 column->vartype, -1, column->varcollid, 0),
			false);
	query->targetList = list_concat(query->targetList, junk);
	foreach_node(TargetEntry, target, query->targetList)
		target->resno = (AttrNumber) (foreach_current_index(target) + 1);
}

static const char *
why_rows_combine(const Query *query)
{
	if (query->hasAggs || query->groupClause || query->groupingSets || query->havingQual)
		return "its recursive term groups rows";
	if (query->hasWindowFuncs)
		return "its recursive term has a window function";
	if (query->distinctClause != NIL)
		return "its recursive term has DISTINCT";
	return query_has_limit(query) ? "its recursive term has LIMIT or OFFSET" : NULL;
}

static void
widen_query(Carrier *self, List *queries)
{
	Query *query = linitial(queries);
	List *readers = NIL;

	if (list_member_ptr(self->widened, query))
		return;
	self->widened = lappend(self->widened, query);
	level_fail(self->level, why_rows_combine(query));
	if (query->setOperations != NULL)
	{
		widen_branches(self, queries, query->setOperations);
		add_outputs(self, query, 1, list_length(query_outputs(query)));
		return;
	}

	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (leads_to_item(self, queries, rte))
			readers = lappend_int(readers, foreach_current_index(rte) + 1);
	}
	if (list_length(readers) != 1)
		level_fail(self->level, "its recursive term is not linear");
	else if (bms_is_member(0, query_columns_read(query, linitial_int(readers))))
		level_fail(self->level, "its recursive term reads a whole row of the recursion");
	else
		add_outputs(self, query, linitial_int(readers),
					widen_entry(self, queries, rt_fetch(linitial_int(readers), query->rtable)));
}

/*
 * Drop the recursive term's DISTINCT if the item's UNION compares the same types, and so does its
 * work.
 */
static void
drop_needless_distinct(const Query *item, const SetOperationStmt *operation)
{
	Query *term;

	if (operation->all || !IsA(operation->rarg, RangeTblRef))
		return;
	term = rt_fetch(((RangeTblRef *) operation->rarg)->rtindex, item->rtable)->subquery;
	if (term->hasDistinctOn || term->sortClause != NIL)
		return;
	foreach_ptr(Node, output, query_output_expressions(term))
	{
		int i = foreach_current_index(output);

		if (exprType(output) != list_nth_oid(operation->colTypes, i) ||
			exprCollation(output) != list_nth_oid(operation->colCollations, i))
			return;
	}
	term->distinctClause = NIL;
}

/*
 * Change the level's query, a copy of the item's, so that its recursive term also gives columns
 * like these.  The term reads them as columns that come after the item's own.
 */
void
carry_through_term(Level *level, const CommonTableExpr *cte, List *columns)
{
	SetOperationStmt *operation = castNode(SetOperationStmt, level->query->setOperations);
	Carrier self = {level, cte, columns};

	drop_needless_distinct(level->query, operation);
	add_column_types(&self, operation);
	widen_branches(&self, level->queries, operation->rarg);
}
