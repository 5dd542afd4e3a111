/*
 * Making and taking apart the conditions that say which rows a backfill replaces.
 *
 * The condition is the caller's code, and a flow's query is its owner's.  An index can serve only a
 * part of the condition that goes into that query.  So whatever reads no column is computed first,
 * as the caller, and a part goes in only if what is left of it means the same for the owner.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "backfill/range.h"
#include "catalog/definition.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/sorter.h"
#include "util/walk.h"

/* How a flow's role and settings compare with the caller's. */
typedef struct Likeness
{
	bool has_role;
	bool has_settings;
	bool is_operator; /* of the node being looked at */
} Likeness;

static Query *
select_from_nothing(Node *value)
{
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, NULL);
	query->hasSubLinks = checkExprHasSubLink(value);
	(void) query_add_target(query, value, false);
	return query;
}

static void
keep_value(TupleTableSlot *row, void *arg)
{
	Const *value = arg;
	Datum datum = slot_getattr(row, 1, &value->constisnull);
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(value));

	if (!value->constisnull && value->constlen == -1)
		value->constvalue = PointerGetDatum(PG_DETOAST_DATUM_COPY(datum));
	else if (!value->constisnull)
		value->constvalue = datumCopy(datum, value->constbyval, value->constlen);
	MemoryContextSwitchTo(previous);
}

/* Replace each part that reads no column by its value. */
static Node *
fold(Node *node, void *arg)
{
	Const *value;

	if (node == NULL || IsA(node, Const) || IsA(node, NamedArgExpr))
		return node;

	/* Below any other kind of node, an expression may refer to what is around it. */
	if (IsA(node, List) || contain_vars_of_level(node, 0))
	{
		if (IsA(node, List) || IsA(node, BoolExpr) || IsA(node, OpExpr) || IsA(node, FuncExpr) ||
			IsA(node, ScalarArrayOpExpr))
			return expression_tree_mutator(node, fold, arg);
		return node;
	}
	value = makeNullConst(exprType(node), exprTypmod(node), exprCollation(node));
	(void) query_run(select_from_nothing(node), NULL, (RowSink){keep_value, value});
	return (Node *) value;
}

static void
refuse(const Stage *stage, const char *what, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot backfill %s by a condition that %s", stage->dataset->name, what),
			errhint("%s", hint));
}

/* Do the range's subqueries read any of these tables, directly or through views? */
static bool
reads_any(Node *range, List *relids)
{
	List *read = NIL;

	foreach_node(Query, level, query_levels(select_from_nothing(range)))
	{
		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			if (rte->rtekind == RTE_RELATION)
				read = list_append_unique_oid(read, rte->relid);
		}
	}
	for (int i = 0; i < list_length(read); i++)
	{
		Oid relid = list_nth_oid(read, i);

		if (list_member_oid(relids, relid))
			return true;
		if (get_rel_relkind(relid) == RELKIND_VIEW)
			read = list_concat_unique_oid(read, definition_relations(relid));
	}
	return false;
}

/*
 * The range that the caller's search stands for.  It has to hold for a new row just as it did for
 * the stored one, while these tables are being written.  Call as the role that gave it.
 */
Node *
range_from_condition(const Stage *stage, const Query *search, List *relids)
{
	List *steady = stage_steady_columns(stage);
	Node *range = fold(copyObjectImpl(search->jointree->quals), NULL);
	const Bitmapset *columns = range_columns(range);

	if (contain_volatile_functions(search->jointree->quals))
		refuse(stage, "calls a volatile function", "Mark the function STABLE, or leave it out.");
	if (reads_any(range, relids))
		refuse(stage, "searches a table which it is to change",
			   "Copy the values to a temporary table first.");
	for (int number = -1; (number = bms_next_member(columns, number)) >= 0;)
	{
		const char *name;

		if (number == 0 || number == SYSTEM_COLUMN)
			refuse(stage, "reads the whole row or a system column",
				   "Name the table's own columns.");
		name = NameStr(TupleDescAttr(stage->desc, number - 1)->attname);
		if (!strings_contain(steady, name))
			refuse(stage, psprintf("reads column \"%s\"", name),
				   "That column gets a new value whenever a row is written.  Use one that comes "
				   "from the source.");
	}
	return range;
}

/* The numbers of the columns that a range reads, as query_columns_read() gives them. */
Bitmapset *
range_columns(Node *range)
{
	Bitmapset *columns = NULL;

	foreach_node(Var, var, pull_vars_of_level(range, 0))
		columns = bms_add_member(columns, var->varattno < 0 ? SYSTEM_COLUMN : var->varattno);
	return columns;
}

/* A copy of the range in which each column has the number that the array has for it. */
Node *
range_renumber(Node *range, const AttrNumber *numbers, int count)
{
	AttrMap map = {unconstify(AttrNumber *, numbers), count};
	bool has_whole_row;

	return map_variable_attnos(range, 1, 0, &map, InvalidOid, &has_whole_row);
}

/* The conditions that a range joins with AND. */
List *
range_parts(Node *range)
{
	List *parts = NIL;

	if (!is_andclause(range))
		return list_make1(range);
	foreach_ptr(Node, part, ((BoolExpr *) range)->args)
		parts = list_concat(parts, range_parts(part));
	return parts;
}

Node *
range_of_parts(List *parts)
{
	return (Node *) make_ands_explicit(parts);
}

static bool
function_differs(Oid function, void *arg)
{
	const Likeness *likeness = arg;
	bool is_builtin = function < FirstNormalObjectId;

	if (func_volatile(function) == PROVOLATILE_IMMUTABLE)
		return !is_builtin && !likeness->has_role;

	/* The server's stable operators rest on settings, but its stable functions may on rights. */
	return !is_builtin || !likeness->has_settings || !(likeness->has_role || likeness->is_operator);
}

static bool
is_of_key_set(const SubLink *link)
{
	List *rtable = castNode(Query, link->subselect)->rtable;

	return list_length(rtable) == 1 &&
		   linitial_node(RangeTblEntry, rtable)->rtekind == RTE_NAMEDTUPLESTORE;
}

static bool
node_differs(Node *node, Likeness *likeness)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink))
		return !is_of_key_set((SubLink *) node);
	likeness->is_operator = IsA(node, OpExpr) || IsA(node, ScalarArrayOpExpr);
	if (IsA(node, SQLValueFunction) || IsA(node, CoerceToDomain) ||
		check_functions_in_node(node, function_differs, likeness))
		return true;
	return expression_tree_walker(node, node_differs, likeness);
}

/* May a part of a range be tested within the flow's query?  Call as the role that gave it. */
bool
range_can_run_as(Node *part, const Dataset *dataset, const Flow *flow)
{
	Likeness likeness = {dataset->owner == GetUserId(), true};

	foreach_ptr(char, setting, role_current_settings())
		likeness.has_settings &= strings_contain(flow->settings, setting) ||
								 strncmp(setting, "search_path=", strlen("search_path=")) == 0;
	return !node_differs(part, &likeness);
}

/* Begin collecting values of the named columns of the stage's table. */
KeySet *
key_set_create(Stage *stage, List *names)
{
	KeySet *keys = palloc0(sizeof(KeySet));

	keys->desc = CreateTemplateTupleDesc(list_length(names));
	foreach_ptr(char, name, names)
		column_copy_base(keys->desc, foreach_current_index(name), name,
						 TupleDescAttr(stage->desc, column_index(stage->desc, name)));
	keys->rows = stage_spool(stage);
	keys->row = MakeSingleTupleTableSlot(keys->desc, &TTSOpsVirtual);
	return keys;
}

/* Add the values that a row has at these positions. */
void
key_set_add(KeySet *keys, TupleTableSlot *row, List *positions)
{
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(keys));

	ExecClearTuple(keys->row);
	foreach_int(position, positions)
	{
		int i = foreach_current_index(position);

		keys->row->tts_values[i] = slot_getattr(row, position + 1, &keys->row->tts_isnull[i]);
		if (keys->row->tts_isnull[i])
			keys->with_nulls = bms_add_member(keys->with_nulls, i);
	}
	tuplestore_puttupleslot(keys->rows, ExecStoreVirtualTuple(keys->row));
	MemoryContextSwitchTo(previous);
}

/*
 * A range that has at least the rows with these values.  It leaves out the columns that IN cannot
 * match: those with nulls, and those of types whose equality is not the server's own.
 */
Node *
key_set_range(const KeySet *keys, const Stage *stage)
{
	static uint64 count = 0;
	char *name = psprintf("dlt_keys_" UINT64_FORMAT, count++);
	List *columns = NIL;
	SavedRole saved;
	Query *search;

	if (tuplestore_tuple_count(keys->rows) == 0)
		return makeBoolConst(false, false);
	for (int i = 0; i < keys->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(keys->desc, i);

		if (!bms_is_member(i, keys->with_nulls) && type_is_sortable(column->atttypid) &&
			(column->atttypid < FirstNormalObjectId || type_is_enum(column->atttypid)))
			columns = lappend(columns, NameStr(column->attname));
	}
	if (columns == NIL)
		return makeBoolConst(true, false);
	query_name_rows(stage->environment, name, keys->rows, keys->desc);
	role_enter(GetUserId(), NIL, &saved);
	search =
		query_parse(psprintf("SELECT FROM %s WHERE (%s) IN (SELECT %s FROM %s)",
							 stage->dataset->name, names_join(columns), names_join(columns), name),
					stage->environment);
	role_leave(&saved);
	return search->jointree->quals;
}
