/*
 * Questions about analyzed queries, and small changes to them.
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

typedef struct OuterSearch
{
	Index depth;
	bool with_ctes;
} OuterSearch;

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

/* The walker of query_columns_read().  A Var of a join counts as the columns that it stands for. */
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
		{
			Node *aliased = (Node *) rte->joinaliasvars;

			if (var->varattno != 0)
				aliased = list_nth(rte->joinaliasvars, var->varattno - 1);
			(void) find_columns(aliased, search);
		}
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
find_outer_reference(Node *node, OuterSearch *search)
{
	bool found;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varlevelsup >= search->depth;
	if (IsA(node, RangeTblEntry))
		return search->with_ctes && ((RangeTblEntry *) node)->rtekind == RTE_CTE &&
			   ((RangeTblEntry *) node)->ctelevelsup >= search->depth;
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_outer_reference, search);
	search->depth++;
	found =
		query_tree_walker((Query *) node, find_outer_reference, search, QTW_EXAMINE_RTES_BEFORE);
	search->depth--;
	return found;
}

/* Does a subquery use the columns, or perhaps the WITH items, of a query around it? */
bool
query_refers_outward(Query *query, bool with_ctes)
{
	OuterSearch search = {0, with_ctes};

	return find_outer_reference((Node *) query, &search);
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

/* Return the range table index of the only item in FROM, or 0 if there is a join or no item. */
int
query_sole_item(const Query *query)
{
	List *items = query->jointree->fromlist;

	if (list_length(items) != 1 || !IsA(linitial(items), RangeTblRef))
		return 0;
	return linitial_node(RangeTblRef, items)->rtindex;
}

/* Does each row of its FROM clause that passes WHERE show in its result? */
bool
query_only_filters(const Query *query)
{
	return !query->hasAggs && !query->hasWindowFuncs && !query->hasTargetSRFs &&
		   !query->hasDistinctOn && query->groupClause == NIL && query->groupingSets == NIL &&
		   query->havingQual == NULL && query->setOperations == NULL &&
		   query->limitOffset == NULL && query->limitCount == NULL;
}

/*
 * Evaluate a LIMIT or OFFSET into *value, and return false unless it is a valid constant.  A
 * missing or null count is valid, and leaves *value as it is.
 */
static bool
constant_count(Node *count, int64 *value)
{
	Const *constant = (Const *) eval_const_expressions(NULL, count);

	if (constant == NULL)
		return true;
	if (!IsA(constant, Const))
		return false;
	if (constant->constisnull)
		return true;
	*value = DatumGetInt64(constant->constvalue);
	return *value >= 0;
}

/* Get LIMIT (-1 for none) and OFFSET.  Returns false unless both are valid constants. */
bool
query_limits(const Query *query, int64 *limit, int64 *offset)
{
	*limit = -1;
	*offset = 0;
	return constant_count(query->limitCount, limit) && constant_count(query->limitOffset, offset);
}

/* Drop a LIMIT that cannot change whether the query has a row, for the subquery of EXISTS. */
void
query_drop_needless_limit(Query *query)
{
	int64 limit;
	int64 offset;

	if (!query_limits(query, &limit, &offset) || limit == 0 || offset > 0)
		return;
	query->limitCount = query->limitOffset = NULL;
	query->limitOption = LIMIT_OPTION_COUNT;
}

/* Drop the target list and all that refers to it.  query_only_filters() must hold. */
void
query_drop_outputs(Query *query)
{
	query->targetList = query->sortClause = query->distinctClause = query->windowClause = NIL;
}

/*
 * SELECT FROM name, whose columns are c1, c2 and so on; with a NULL name, from nothing.  The name
 * may stand for a WITH item or a tuplestore, so the query is fit only to be deparsed.
 */
Query *
query_of_name(const char *name, int width)
{
	Query *query = makeNode(Query);
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	RangeTblRef *reference = makeNode(RangeTblRef);

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, NULL);
	if (name == NULL)
		return query;
	rte->rtekind = RTE_CTE;
	rte->ctename = pstrdup(name);
	rte->eref = rte->alias = makeAlias("s", NIL);
	rte->inFromCl = true;
	for (int i = 0; i < width; i++)
		rte->eref->colnames = lappend(rte->eref->colnames, makeString(psprintf("c%d", i + 1)));
	reference->rtindex = 1;
	query->rtable = list_make1(rte);
	query->jointree->fromlist = list_make1(reference);
	return query;
}

/* A copy with its own list of targets, range table entries and WITH items, but not their parts. */
Query *
query_shallow_copy(const Query *query)
{
	Query *copy = palloc(sizeof(Query));

	*copy = *query;
	copy->targetList = list_copy(query->targetList);
	copy->rtable = copy->cteList = NIL;
	foreach_node(CommonTableExpr, cte, query->cteList)
		copy->cteList = lappend(
			copy->cteList, memcpy(palloc(sizeof(CommonTableExpr)), cte, sizeof(CommonTableExpr)));
	foreach_node(RangeTblEntry, rte, query->rtable)
		copy->rtable = lappend(copy->rtable,
							   memcpy(palloc(sizeof(RangeTblEntry)), rte, sizeof(RangeTblEntry)));
	return copy;
}

TargetEntry *
query_add_target(Query *query, Node *value, bool is_junk)
{
	int number = list_length(query->targetList) + 1;

	query->targetList =
		lappend(query->targetList, makeTargetEntry((Expr *) value, (AttrNumber) number,
												   psprintf("r%d", number), is_junk));
	return llast(query->targetList);
}

/* A reference to a column, counted from 0, of the one row that an expression reads. */
Var *
column_var(TupleDesc desc, int index)
{
	Form_pg_attribute column = TupleDescAttr(desc, index);

	return makeVar(1, index + 1, column->atttypid, column->atttypmod, column->attcollation, 0);
}

/* Can LIMIT or OFFSET remove any row?  LIMIT ALL and OFFSET 0 cannot. */
bool
query_has_limit(const Query *query)
{
	int64 limit;
	int64 offset;

	return !query_limits(query, &limit, &offset) || limit >= 0 || offset > 0;
}

/* Does the target list give the first columns of its one row, in their order? */
bool
targets_copy_row(List *targets)
{
	foreach_node(TargetEntry, target, targets)
	{
		if (!IsA(target->expr, Var) ||
			((Var *) target->expr)->varattno != foreach_current_index(target) + 1)
			return false;
	}
	return true;
}

void
query_limit_to_one(Query *query)
{
	query->limitCount =
		(Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(1), false, true);
	query->limitOption = LIMIT_OPTION_COUNT;
}
