/*
 * Reading a dataset's columns in the order of its definition.
 *
 * A table can gain columns only at its end, so a dataset that has been redefined may have them in
 * another order than a new one would.  A query that takes columns by position, as SELECT * does in
 * a UNION, would then give other rows in an old database than in a new one.
 *
 * The parser has no hook for a bare *.  So each select list that has a star gets a marker in front,
 * which has one: by then FROM has been analyzed, and we sort the names that it has put in scope.
 * The marker itself expands to no columns.  Any other use of the table's own order is refused.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "catalog/dataset.h"
#include "source/order.h"
#include "util/compat.h"
#include "util/names.h"

/* No identifier is empty, so this cannot be a user's. */
#define MARKER ""

typedef struct OrderCheck
{
	ParseState *state;
	List *levels; /* innermost first */
} OrderCheck;

static bool
has_star(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, ColumnRef))
		return IsA(llast(((ColumnRef *) node)->fields), A_Star);
	return raw_expression_tree_walker(node, has_star, context);
}

static bool
mark_stars(Node *node, void *context)
{
	if (node == NULL)
		return false;
	(void) raw_expression_tree_walker(node, mark_stars, context);
	if (IsA(node, SelectStmt) && ((SelectStmt *) node)->fromClause != NIL && has_star(node, NULL))
	{
		ResTarget *marker = makeNode(ResTarget);
		ColumnRef *star = makeNode(ColumnRef);

		star->fields = list_make2(makeString(MARKER), makeNode(A_Star));
		star->location = marker->location = -1;
		marker->val = (Node *) star;
		((SelectStmt *) node)->targetList = lcons(marker, ((SelectStmt *) node)->targetList);
	}
	return false;
}

/* Call on the raw statement, and make order_resolve_marker() the hook before column references. */
void
order_mark_stars(Node *statement)
{
	(void) mark_stars(statement, NULL);
}

/* The dataset that an entry reads, if its table has its columns in another order; else NULL. */
static Dataset *
reordered_dataset(const RangeTblEntry *rte)
{
	Dataset *dataset = rte->rtekind == RTE_RELATION ? dataset_by_relid(rte->relid) : NULL;

	return dataset != NULL && dataset->column_order != NIL ? dataset : NULL;
}

static bool
is_column(Node *node, const ParseNamespaceColumn *column)
{
	const Var *var = (const Var *) strip_implicit_coercions(node);

	return var != NULL && IsA(var, Var) && (Index) var->varno == column->p_varno &&
		   var->varattno == column->p_varattno;
}

/* Has USING moved the column to the front of some join? */
static bool
is_merged(const ParseState *state, const ParseNamespaceItem *item,
		  const ParseNamespaceColumn *column)
{
	for (int index = (int) column->p_varno + 1; index <= item->p_rtindex; index++)
	{
		const RangeTblEntry *rte = rt_fetch(index, state->p_rtable);

		for (int i = 0; rte->rtekind == RTE_JOIN && i < rte->joinmergedcols; i++)
		{
			if (is_column(list_nth(rte->joinaliasvars, i), column))
				return true;
		}
	}
	return false;
}

/* Among the places that one table's columns have in an item, put them in the dataset's order. */
static void
sort_columns(const ParseState *state, ParseNamespaceItem *item, int rtindex, const Dataset *dataset)
{
	int count = list_length(item->p_names->colnames);
	ParseNamespaceColumn *old_columns = item->p_nscolumns;
	List *old_names = item->p_names->colnames;
	List *places = NIL;
	int next = 0;

	for (int i = 0; i < count; i++)
	{
		const ParseNamespaceColumn *column = &old_columns[i];

		if (column->p_varno == (Index) rtindex && !is_merged(state, item, column) &&
			strings_contain(dataset->column_order,
							get_attname(dataset->relid, column->p_varattno, false)))
			places = lappend_int(places, i);
	}

	/* The range table shares the names, and must keep them as the table has them. */
	item->p_names = copyObject(item->p_names);
	item->p_nscolumns = palloc(sizeof(ParseNamespaceColumn) * count);
	memcpy(item->p_nscolumns, old_columns, sizeof(ParseNamespaceColumn) * count);
	foreach_ptr(char, name, dataset->column_order)
	{
		AttrNumber number = get_attnum(dataset->relid, name);

		foreach_int(from, places)
		{
			int to;

			if (old_columns[from].p_varattno != number)
				continue;
			to = list_nth_int(places, next++);
			item->p_nscolumns[to] = old_columns[from];
			lfirst(list_nth_cell(item->p_names->colnames, to)) = list_nth(old_names, from);
		}
	}
}

Node *
order_resolve_marker(ParseState *state, ColumnRef *ref)
{
	RowExpr *nothing;

	if (!equal(linitial(ref->fields), makeString(MARKER)))
		return NULL;
	foreach_node(RangeTblEntry, rte, state->p_rtable)
	{
		const Dataset *dataset = reordered_dataset(rte);

		if (dataset == NULL)
			continue;
		foreach_ptr(ParseNamespaceItem, item, state->p_namespace)
			sort_columns(state, item, foreach_current_index(rte) + 1, dataset);
	}

	nothing = makeNode(RowExpr);
	nothing->row_typeid = RECORDOID;
	nothing->location = -1;
	return (Node *) nothing;
}

static void
refuse_positional(const OrderCheck *check, const Dataset *dataset, int location)
{
	if (dataset != NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot take the columns of %s by their position", dataset->name),
			errdetail("Its table has them in another order than its definition, so the query "
					  "would give other rows in a new database."),
			errhint("Name the columns, or read (SELECT * FROM %s) in its place.", dataset->name),
			parser_errposition(check->state, location));
}

/* The same for any table within a join. */
static const Dataset *
reordered_within(const Query *level, const RangeTblEntry *rte)
{
	if (rte->rtekind != RTE_JOIN)
		return reordered_dataset(rte);
	foreach_ptr(Node, column, rte->joinaliasvars)
	{
		const Dataset *dataset =
			column != NULL && IsA(column, Var) ?
				reordered_dataset(rt_fetch(((Var *) column)->varno, level->rtable)) :
				NULL;

		if (dataset != NULL)
			return dataset;
	}
	return NULL;
}

/* A whole row shows its order when it is spelled as text or json, but not as jsonb. */
static void
check_spelled_rows(const OrderCheck *check, Oid result_type, List *arguments)
{
	if (result_type != JSONOID && TypeCategory(result_type) != TYPCATEGORY_STRING)
		return;
	foreach_ptr(Node, argument, arguments)
	{
		const Var *row =
			(Var *) (IsA(argument, TargetEntry) ? (Node *) ((TargetEntry *) argument)->expr :
												  argument);
		const Query *level;

		if (!IsA(row, Var) || row->varattno != InvalidAttrNumber)
			continue;
		level = list_nth(check->levels, (int) row->varlevelsup);
		refuse_positional(check, reordered_within(level, rt_fetch(row->varno, level->rtable)),
						  row->location);
	}
}

static bool
check_node(Node *node, OrderCheck *check)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		Query *level = (Query *) node;

		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			if (rte->alias != NULL && rte->alias->colnames != NIL)
				refuse_positional(check, reordered_within(level, rte), -1);
		}
		check->levels = lcons(level, check->levels);
		(void) query_tree_walker(level, check_node, check, 0);
		check->levels = list_delete_first(check->levels);
		return false;
	}
	if (IsA(node, CoerceViaIO))
		check_spelled_rows(check, exprType(node), list_make1(((CoerceViaIO *) node)->arg));
	else if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid < FirstNormalObjectId)
		check_spelled_rows(check, exprType(node), ((FuncExpr *) node)->args);
	else if (IsA(node, Aggref))
		check_spelled_rows(check, exprType(node), ((Aggref *) node)->args);
	else if (IsA(node, WindowFunc))
		check_spelled_rows(check, exprType(node), ((WindowFunc *) node)->args);
	return expression_tree_walker(node, check_node, check);
}

/* Refuse a list of column aliases for a reordered dataset, and its whole row as text. */
void
order_check_query(ParseState *state, Query *query)
{
	(void) check_node((Node *) query, &(OrderCheck){state});
}
