/*
 * Leaving out the columns of subqueries that nobody reads.
 *
 * Such an output becomes a null boolean, so the others keep their numbers, and whatever it read is
 * neither captured nor stored.  A pruned query can still be run.  It shares all else with the
 * original.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "ivm/compile/prune.h"
#include "util/compat.h"
#include "util/walk.h"

/* The columns that the readers of a WITH item have been found to read. */
typedef struct CteUse
{
	const CommonTableExpr *cte;
	Bitmapset *read;
} CteUse;

typedef struct Census
{
	List **uses;
	List *queries; /* the innermost first */
} Census;

static void count_reads(Census census, Query *query, bool is_pruning);

static bool
is_all_union_all(Node *tree)
{
	SetOperationStmt *operation = (SetOperationStmt *) tree;

	check_stack_depth();
	return !IsA(tree, SetOperationStmt) ||
		   (operation->op == SETOP_UNION && operation->all && is_all_union_all(operation->larg) &&
			is_all_union_all(operation->rarg));
}

/* The numbers of the outputs that have no bearing on which rows there are. */
static Bitmapset *
dispensable_outputs(const Query *query)
{
	Bitmapset *outputs = NULL;

	check_stack_depth();
	if ((query->distinctClause != NIL && !query->hasDistinctOn) ||
		(query->setOperations != NULL && !is_all_union_all(query->setOperations)))
		return NULL;
	foreach_node(TargetEntry, target, query->targetList)
	{
		if (!target->resjunk && target->ressortgroupref == 0 &&
			!(query->hasTargetSRFs && expression_returns_set((Node *) target->expr)))
			outputs = bms_add_member(outputs, target->resno);
	}
	if (query->setOperations)
	{
		foreach_node(RangeTblEntry, rte, query->rtable)
		{
			if (rte->rtekind == RTE_SUBQUERY)
				outputs = bms_int_members(outputs, dispensable_outputs(rte->subquery));
		}
	}
	return outputs;
}

static void
retype_columns(Node *tree, const Bitmapset *unread)
{
	SetOperationStmt *operation = (SetOperationStmt *) tree;

	if (!IsA(tree, SetOperationStmt))
		return;
	for (int number = -1; (number = bms_next_member(unread, number)) >= 0;)
	{
		lfirst_oid(list_nth_cell(operation->colTypes, number - 1)) = BOOLOID;
		lfirst_int(list_nth_cell(operation->colTypmods, number - 1)) = -1;
		lfirst_oid(list_nth_cell(operation->colCollations, number - 1)) = InvalidOid;
	}
	retype_columns(operation->larg, unread);
	retype_columns(operation->rarg, unread);
}

static Query *
without_outputs(const Query *original, const Bitmapset *unread)
{
	Query *query = query_shallow_copy(original);
	Expr *null = (Expr *) makeBoolConst(false, true);

	for (int number = -1; (number = bms_next_member(unread, number)) >= 0;)
	{
		ListCell *cell = list_nth_cell(query->targetList, number - 1);
		TargetEntry *target = flatCopyTargetEntry(lfirst(cell));

		/* The outputs of a set operation are Vars that name its first branch. */
		if (query->setOperations != NULL)
			target->expr = (Expr *) makeVar(castNode(Var, target->expr)->varno, target->resno,
											BOOLOID, -1, InvalidOid, 0);
		else
			target->expr = null;
		lfirst(cell) = target;
	}
	if (query->setOperations == NULL)
		return query;

	query->setOperations = copyObject(query->setOperations);
	retype_columns(query->setOperations, unread);
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (rte->rtekind == RTE_SUBQUERY)
			rte->subquery = without_outputs(rte->subquery, unread);
	}
	return query;
}

/*
 * Return the query without its unread outputs.  read has the numbers of the others; 0 stands for
 * all.
 */
Query *
prune_outputs(Query *query, const Bitmapset *read)
{
	Bitmapset *unread = bms_del_members(dispensable_outputs(query), read);

	return bms_is_member(0, read) || bms_is_empty(unread) ? query : without_outputs(query, unread);
}

static CteUse *
use_of(List **uses, const CommonTableExpr *cte)
{
	CteUse *use;

	foreach_ptr(CteUse, known, *uses)
	{
		if (known->cte == cte)
			return known;
	}
	use = palloc0(sizeof(CteUse));
	use->cte = cte;
	*uses = lappend(*uses, use);
	return use;
}

static bool
count_reads_of_sublinks(Node *node, Census *census)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, count_reads_of_sublinks, census);
	count_reads(*census, (Query *) node, false);
	return false;
}

/*
 * Note the columns of WITH items that a query reads.  A subquery that may be run for each row is
 * run as it was written, so nothing in it is pruned.
 */
static void
count_reads(Census census, Query *query, bool is_pruning)
{
	check_stack_depth();
	census.queries = lcons(query, list_copy(census.queries));
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		int rtindex = foreach_current_index(rte) + 1;
		List *around;

		if (rte->rtekind == RTE_CTE && (int) rte->ctelevelsup < list_length(census.queries))
		{
			CteUse *use = use_of(census.uses, query_find_cte(census.queries, rte, &around));

			use->read = bms_join(use->read, query_columns_read(query, rtindex));
		}
		else if (rte->rtekind == RTE_SUBQUERY && is_pruning && !rte->lateral &&
				 query->setOperations == NULL)
			count_reads(census, prune_outputs(rte->subquery, query_columns_read(query, rtindex)),
						true);
		else if (rte->rtekind == RTE_SUBQUERY)
			count_reads(census, rte->subquery, is_pruning && !rte->lateral);
	}
	(void) query_tree_walker(query, count_reads_of_sublinks, &census,
							 QTW_IGNORE_RC_SUBQUERIES | QTW_IGNORE_JOINALIASES);

	/* An item is read only by those after it. */
	for (int i = list_length(query->cteList) - 1; i >= 0; i--)
	{
		CommonTableExpr *cte = list_nth(query->cteList, i);
		Query *body = castNode(Query, cte->ctequery);

		if (is_pruning && !cte->cterecursive)
			count_reads(census, prune_outputs(body, use_of(census.uses, cte)->read), true);
		else
			count_reads(census, body, false);
	}
}

/* The columns of a query's WITH item that any of its readers needs, once those are pruned too. */
Bitmapset *
prune_columns_of_cte(Query *owner, const CommonTableExpr *cte)
{
	List *uses = NIL;

	/* An owner that reads a row or a WITH item from further out may itself be run for each row. */
	count_reads((Census){&uses}, owner, !query_refers_outward(owner, true));
	return use_of(&uses, cte)->read;
}
