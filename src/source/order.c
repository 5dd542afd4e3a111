/*
 * Reading a dataset's columns in the order of its definition.
 *
 * A table can gain columns only at its end, so a dataset that has been redefined may have them in
 * another order than a new one would.  A query that takes columns by position, as SELECT * does in
 * a UNION, would then give other rows in an old database than in a new one.
 *
 * The parser has no hook for a bare *, but it has one for name.*.  So each star is put between two
 * markers of that form, which expand to no columns.  The first sorts the names that FROM has put in
 * scope, and the second puts them back.  Any other use of the table's own order is refused.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "catalog/dataset.h"
#include "source/order.h"
#include "util/compat.h"
#include "util/names.h"

/* A marker is "".what.*, which cannot be a user's since no identifier is empty. */
#define MARKER ""
#define SORT "sort"
#define RESTORE "restore"
#define FIELDS_OF "fields of " /* followed by the name in (name).* */

/* A namespace item as it was before it was sorted. */
typedef struct SavedItem
{
	ParseNamespaceItem *item;
	ParseNamespaceItem original;
} SavedItem;

typedef struct OrderCheck
{
	ParseState *state;
	List *levels; /* innermost first */
} OrderCheck;

static Node *
make_marker(const char *what, bool is_target)
{
	ColumnRef *marker = makeNode(ColumnRef);
	ResTarget *target = makeNode(ResTarget);

	marker->fields = list_make3(makeString(MARKER), makeString(pstrdup(what)), makeNode(A_Star));
	marker->location = target->location = -1;
	target->val = (Node *) marker;
	return is_target ? (Node *) target : (Node *) marker;
}

/* The name in (name).*, or NULL for any other expression. */
static char *
name_before_fields(const Node *value)
{
	const A_Indirection *fields = (const A_Indirection *) value;
	const ColumnRef *name;

	if (!IsA(value, A_Indirection) || !IsA(linitial(fields->indirection), A_Star) ||
		!IsA(fields->arg, ColumnRef))
		return NULL;
	name = (const ColumnRef *) fields->arg;
	return IsA(linitial(name->fields), String) ? strVal(linitial(name->fields)) : NULL;
}

/* The list is one of ResTargets, or of the fields of a row. */
static List *
mark_list(List *items, bool are_targets)
{
	List *marked = NIL;

	foreach_ptr(Node, item, items)
	{
		const Node *value = are_targets ? ((ResTarget *) item)->val : item;
		bool is_star =
			IsA(value, ColumnRef) && IsA(llast(((const ColumnRef *) value)->fields), A_Star);

		if (name_before_fields(value) != NULL)
			marked =
				lappend(marked, make_marker(psprintf(FIELDS_OF "%s", name_before_fields(value)),
											are_targets));
		if (is_star)
			marked = lappend(marked, make_marker(SORT, are_targets));
		marked = lappend(marked, item);
		if (is_star)
			marked = lappend(marked, make_marker(RESTORE, are_targets));
	}
	return marked;
}

static bool
mark_stars(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, SelectStmt))
		((SelectStmt *) node)->targetList = mark_list(((SelectStmt *) node)->targetList, true);
	else if (IsA(node, RowExpr))
		((RowExpr *) node)->args = mark_list(((RowExpr *) node)->args, false);
	return raw_expression_tree_walker(node, mark_stars, context);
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

static void
refuse_positional(ParseState *state, const Dataset *dataset, int location)
{
	if (dataset != NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot take the columns of %s by their position", dataset->name),
			errdetail("Its table has them in another order than its definition, so the query "
					  "would give other rows in a new database."),
			errhint("Name the columns, or read (SELECT * FROM %s) in its place.", dataset->name),
			parser_errposition(state, location));
}

/* Like reordered_dataset(), but it also looks at the tables of a join. */
static const Dataset *
reordered_within(List *rtable, const RangeTblEntry *rte)
{
	if (rte->rtekind != RTE_JOIN)
		return reordered_dataset(rte);
	foreach_ptr(Node, column, rte->joinaliasvars)
	{
		const Dataset *dataset = column != NULL && IsA(column, Var) ?
									 reordered_dataset(rt_fetch(((Var *) column)->varno, rtable)) :
									 NULL;

		if (dataset != NULL)
			return dataset;
	}
	return NULL;
}

/* Sort the items of this level and of those around it.  Returns a SavedItem for each change. */
static List *
sort_scope(const ParseState *state)
{
	List *saved = NIL;

	for (const ParseState *level = state; level != NULL; level = level->parentParseState)
	{
		foreach_node(RangeTblEntry, rte, level->p_rtable)
		{
			const Dataset *dataset = reordered_dataset(rte);

			if (dataset == NULL)
				continue;
			foreach_ptr(ParseNamespaceItem, item, level->p_namespace)
			{
				SavedItem *before = palloc(sizeof(SavedItem));

				*before = (SavedItem){item, *item};
				saved = lcons(before, saved);
				sort_columns(level, item, foreach_current_index(rte) + 1, dataset);
			}
		}
	}
	return saved;
}

Node *
order_resolve_marker(ParseState *state, ColumnRef *ref)
{
	RowExpr *nothing;
	const char *what;

	if (!equal(linitial(ref->fields), makeString(MARKER)))
		return NULL;
	what = strVal(lsecond(ref->fields));
	if (strcmp(what, SORT) == 0)
		state->p_ref_hook_state = sort_scope(state);
	else if (strcmp(what, RESTORE) == 0)
	{
		foreach_ptr(SavedItem, saved, (List *) state->p_ref_hook_state)
			*saved->item = saved->original;
	}
	else
	{
		const char *name = what + strlen(FIELDS_OF);
		int levels_up;
		const ParseNamespaceItem *item = refnameNamespaceItem(state, NULL, name, -1, &levels_up);

		if (item != NULL && levels_up == 0 && colNameToVar(state, name, false, -1) == NULL)
			refuse_positional(state, reordered_within(state->p_rtable, item->p_rte), -1);
	}

	nothing = makeNode(RowExpr);
	nothing->row_typeid = RECORDOID;
	nothing->location = -1;
	return (Node *) nothing;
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
		Assert(check->levels != NIL);
		level = list_nth(check->levels, (int) row->varlevelsup);
		refuse_positional(check->state,
						  reordered_within(level->rtable, rt_fetch(row->varno, level->rtable)),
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
				refuse_positional(check->state, reordered_within(level->rtable, rte), -1);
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
