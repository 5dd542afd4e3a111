/*
 * The indexes that keep a WINDOW step's state in order.
 *
 * A B-tree refuses long values.  So partition keys of varying length are indexed by their hash, and
 * rows with long text in the order are left to a second index, which finds them only by partition.
 * The state's owner could drop or replace an index, so each is known by its shape.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_index.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "ivm/step/sizes.h"
#include "ivm/step/sql.h"
#include "ivm/step/window.h"
#include "ivm/window/index.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/row.h"

#define MAX_PLAIN_COLUMNS 4

typedef struct IndexColumn
{
	int column; /* of the state, counted from 0; or -1 for the hash of the partition's keys */
	int16 options;
} IndexColumn;

static bool
needs_hash(const Windowing *window)
{
	foreach_ptr(SortKey, key, window->partition)
	{
		if (get_typlen(exprType(key->value)) < 0)
			return true;
	}
	return list_length(window->partition) > MAX_PLAIN_COLUMNS;
}

static List *
hashed_keys(const Windowing *window)
{
	return list_copy_head(window->partition, MAX_HASHED_COLUMNS);
}

static List *
add_column(List *columns, int column, int options)
{
	IndexColumn *added = palloc(sizeof(IndexColumn));

	*added = (IndexColumn){column, (int16) options};
	return lappend(columns, added);
}

static List *
index_columns(const Step *step, bool is_ordered)
{
	const Windowing *window = step->window;
	List *columns = NIL;

	if (needs_hash(window))
		columns = add_column(columns, -1, 0);
	else
	{
		foreach_ptr(SortKey, key, window->partition)
			columns = add_column(columns, sort_key_column(key), 0);
	}
	if (!is_ordered)
		return add_column(columns, window_copy_column(step), 0);

	foreach_ptr(SortKey, key, window->order)
	{
		int options = key->clause->nulls_first ? INDOPTION_NULLS_FIRST : 0;

		if (key->clause->sortop !=
			lookup_type_cache(exprType(key->value), TYPECACHE_LT_OPR)->lt_opr)
			options |= INDOPTION_DESC;
		columns = add_column(columns, sort_key_column(key), options);
	}
	columns = add_column(columns, window_tie_column(step), 0);
	return add_column(columns, window_copy_column(step), 0);
}

static char *
key_name(const SortKey *key)
{
	return psprintf("c%d", sort_key_column(key) + 1);
}

/* The condition that a row is too long for the ordered index; NULL if none can be. */
static char *
too_long_sql(const Windowing *window)
{
	List *names = NIL;

	foreach_ptr(SortKey, key, window->order)
	{
		if (sort_key_size(key) == VALUE_LONG_TEXT)
			names = lappend(names, key_name(key));
	}
	return sql_too_long(names);
}

static char *
column_sql(const Windowing *window, const IndexColumn *column)
{
	List *names = NIL;

	if (column->column >= 0)
		return psprintf("c%d %s NULLS %s", column->column + 1,
						column->options & INDOPTION_DESC ? "DESC" : "ASC",
						column->options & INDOPTION_NULLS_FIRST ? "FIRST" : "LAST");
	foreach_ptr(SortKey, key, hashed_keys(window))
		names = lappend(names, key_name(key));
	return psprintf("%s.value_hash(%s)", INTERNAL_SCHEMA, sql_select_list(names));
}

/* What follows the table's name in CREATE INDEX. */
static char *
definition_sql(const Step *step, bool is_ordered)
{
	char *too_long = too_long_sql(step->window);
	List *columns = NIL;

	foreach_ptr(IndexColumn, column, index_columns(step, is_ordered))
		columns = lappend(columns, column_sql(step->window, column));
	if (too_long == NULL)
		return psprintf("(%s)", sql_select_list(columns));
	return psprintf("(%s) WHERE %s IS %s", sql_select_list(columns), too_long,
					is_ordered ? "NOT TRUE" : "TRUE");
}

static bool
is_partition_hash(const Windowing *window, Node *expression)
{
	FuncExpr *call = (FuncExpr *) expression;
	List *keys = hashed_keys(window);

	if (!IsA(call, FuncExpr) || call->funcid != internal_function("value_hash") ||
		list_length(call->args) != list_length(keys))
		return false;
	foreach_ptr(Var, var, call->args)
	{
		if (!IsA(var, Var) ||
			var->varattno != sort_key_column(list_nth(keys, foreach_current_index(var))) + 1)
			return false;
	}
	return true;
}

static bool
has_shape(const Step *step, Relation index, List *columns)
{
	if (index->rd_rel->relam != BTREE_AM_OID || !index->rd_index->indisvalid ||
		index->rd_index->indnkeyatts != list_length(columns) ||
		(RelationGetIndexPredicate(index) != NIL) != (too_long_sql(step->window) != NULL))
		return false;
	foreach_ptr(IndexColumn, column, columns)
	{
		int i = foreach_current_index(column);
		Form_pg_attribute like = TupleDescAttr(
			step->desc, column->column < 0 ? window_tie_column(step) : column->column);

		if (index->rd_index->indkey.values[i] != column->column + 1 ||
			index->rd_indoption[i] != column->options ||
			index->rd_indcollation[i] != like->attcollation ||
			index->rd_opfamily[i] !=
				lookup_type_cache(like->atttypid, TYPECACHE_BTREE_OPFAMILY)->btree_opf)
			return false;
	}
	return !needs_hash(step->window) ||
		   is_partition_hash(step->window, linitial(RelationGetIndexExpressions(index)));
}

/* The index, open; or NULL. */
static Relation
find_index(const Step *step, bool is_ordered)
{
	Relation table = table_open(internal_relation(step->state), AccessShareLock);
	List *oids = RelationGetIndexList(table);
	List *columns = index_columns(step, is_ordered);

	table_close(table, NoLock);
	foreach_oid(oid, oids)
	{
		Relation index = index_open(oid, AccessShareLock);

		if (has_shape(step, index, columns))
			return index;
		index_close(index, AccessShareLock);
	}
	return NULL;
}

static Relation
open_index(const Step *step, bool is_ordered)
{
	Relation index = find_index(step, is_ordered);

	if (index != NULL)
		return index;
	relation_try_index(internal_relation(step->state), definition_sql(step, is_ordered));
	index = find_index(step, is_ordered);
	if (index == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("could not index state table %s, because it is in use", step->state),
				errhint("Close the cursors that read it."));
	return index;
}

/*
 * Open the state's indexes, and make any that is missing.  The caller must not have the table open.
 */
WindowIndexes
window_indexes_open(const Step *step)
{
	WindowIndexes indexes = {needs_hash(step->window)};

	indexes.prefix = indexes.by_hash ? 1 : list_length(step->window->partition);
	indexes.ordered = open_index(step, true);
	if (too_long_sql(step->window) != NULL)
		indexes.overlong = open_index(step, false);
	return indexes;
}

void
window_indexes_close(const WindowIndexes *indexes)
{
	index_close(indexes->ordered, AccessShareLock);
	if (indexes->overlong != NULL)
		index_close(indexes->overlong, AccessShareLock);
}

void
window_indexes_ensure(const Step *step)
{
	WindowIndexes indexes = window_indexes_open(step);

	window_indexes_close(&indexes);
}
