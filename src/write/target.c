/*
 * A table as flows see it: some of its columns, and a key to find rows by.
 *
 * Rows are found through a unique index on exactly the key if there is one.  Otherwise we make an
 * index on a hash of the key, which needs no hidden column and takes nulls, long values and types
 * without an order.  A target that has an order needs an index on the key and then that order.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/sorter.h"
#include "write/target.h"

#define MAX_PLAIN_COLUMNS 4

/* Describe the named columns of a table.  The key lists positions among them, counted from 0. */
Target *
target_create(Oid relid, List *names, List *key, RowMatch match)
{
	Relation table = table_open(relid, AccessShareLock);
	Target *target = palloc0(sizeof(Target));

	target->relid = relid;
	target->desc = CreateTemplateTupleDesc(list_length(names));
	foreach_ptr(char, name, names)
	{
		int column = column_index(RelationGetDescr(table), name);

		if (column < 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" of %s does not exist", name, relation_name(relid)),
					errhint("Define the dataset again."));
		target->columns = lappend_int(target->columns, column + 1);
		column_copy(target->desc, foreach_current_index(name), name,
					TupleDescAttr(RelationGetDescr(table), column));
	}
	target->key = row_key_create(target->desc, key, match);
	table_close(table, NoLock);
	return target;
}

static const char *
hash_function(RowMatch match)
{
	return match == MATCH_IMAGE ? "image_hash" : "value_hash";
}

/* Which column of the key a column of the table is, or -1. */
int
target_key_position(const Target *target, AttrNumber number)
{
	for (int i = 0; i < target->key->count; i++)
	{
		if (list_nth_int(target->columns, target->key->columns[i]) == number)
			return i;
	}
	return -1;
}

static bool
is_whole_btree(Relation index)
{
	return index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisvalid &&
		   RelationGetIndexPredicate(index) == NIL;
}

/* Which column of the table an index must have at a place after the key. */
static AttrNumber
order_column(const Target *target, int place)
{
	return (AttrNumber) list_nth_int(target->columns,
									 list_nth_int(target->order, place - target->key->count));
}

/* Is this a B-tree on exactly the target's key and then its order, with default orderings? */
static bool
is_key_index(const Target *target, Relation table, Relation index)
{
	bool must_be_unique = !target->is_state && target->order == NIL;

	if (!is_whole_btree(index) || (must_be_unique && !index->rd_index->indisunique) ||
		index->rd_index->indnkeyatts != target->key->count + list_length(target->order))
		return false;
	for (int i = 0; i < index->rd_index->indnkeyatts; i++)
	{
		AttrNumber number = index->rd_index->indkey.values[i];
		Form_pg_attribute column;

		/* The key's columns may come in any order. */
		if (i < target->key->count)
		{
			if (target_key_position(target, number) < 0)
				return false;
		}
		else if (number != order_column(target, i) || index->rd_indoption[i] != 0)
			return false;
		column = TupleDescAttr(RelationGetDescr(table), number - 1);
		if ((must_be_unique && !column->attnotnull && !index->rd_index->indnullsnotdistinct) ||
			index->rd_indcollation[i] != column->attcollation ||
			index->rd_opfamily[i] !=
				lookup_type_cache(column->atttypid, TYPECACHE_BTREE_OPFAMILY)->btree_opf)
			return false;
	}
	return true;
}

/* The call of one of our hash functions that an index is on, or NULL. */
static FuncExpr *
indexed_hash(Relation index)
{
	List *expressions = RelationGetIndexExpressions(index);
	FuncExpr *call = expressions == NIL ? NULL : linitial(expressions);

	if (call == NULL || !IsA(call, FuncExpr) || index->rd_index->indnatts != 1 ||
		get_func_namespace(call->funcid) != internal_schema())
		return NULL;
	return call;
}

static bool
is_hash_index(const Target *target, Relation index)
{
	FuncExpr *call = indexed_hash(index);

	if (call == NULL || target->order != NIL || !is_whole_btree(index) ||
		call->funcid != internal_function(hash_function(target->key->match)) ||
		list_length(call->args) != Min(target->key->count, MAX_HASHED_COLUMNS))
		return false;
	foreach_ptr(Var, var, call->args)
	{
		if (!IsA(var, Var) ||
			target_key_position(target, var->varattno) != foreach_current_index(var))
			return false;
	}
	return true;
}

/* The index to find rows by, open; or NULL. */
Relation
target_open_index(const Target *target, Relation table)
{
	foreach_oid(oid, RelationGetIndexList(table))
	{
		Relation index = index_open(oid, AccessShareLock);

		if (is_key_index(target, table, index) || is_hash_index(target, index))
			return index;
		index_close(index, AccessShareLock);
	}
	return NULL;
}

/*
 * Should the key get a plain index rather than one on its hash?  That is so for a state table with
 * a few fixed-length key columns, where it also serves the queries that join by the key.
 */
static bool
suits_plain_index(const Target *target)
{
	for (int i = 0; i < target->key->count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(target->desc, target->key->columns[i]);

		if (column->attlen < 0 || !type_is_sortable(column->atttypid))
			return false;
	}
	return target->is_state && target->key->count <= MAX_PLAIN_COLUMNS;
}

/*
 * Create an index to find rows by, if none exists.  This blocks no reader, and is cheapest once the
 * table is loaded.
 */
void
target_ensure_index(const Target *target)
{
	Relation table = table_open(target->relid, AccessShareLock);
	Relation index = target_open_index(target, table);
	List *names = NIL;

	table_close(table, NoLock);
	if (index != NULL)
		index_close(index, AccessShareLock);
	if (index != NULL || target->key->count == 0)
		return;

	for (int i = 0; i < Min(target->key->count, MAX_HASHED_COLUMNS); i++)
		names =
			lappend(names, NameStr(TupleDescAttr(target->desc, target->key->columns[i])->attname));
	foreach_int(position, target->order)
		names = lappend(names, NameStr(TupleDescAttr(target->desc, position)->attname));
	if (target->order != NIL || suits_plain_index(target))
		relation_try_index(target->relid, psprintf("(%s)", names_join(names)));
	else
		relation_try_index(target->relid,
						   psprintf("(%s.%s(%s))", INTERNAL_SCHEMA,
									hash_function(target->key->match), names_join(names)));
}

/* Drop our indexes that the target, which may be NULL, has no use for.  This blocks readers. */
void
target_drop_other_indexes(Oid relid, const Target *target)
{
	Relation table = table_open(relid, AccessShareLock);
	List *indexes = RelationGetIndexList(table);

	table_close(table, NoLock);
	foreach_oid(oid, indexes)
	{
		Relation index = index_open(oid, AccessShareLock);
		bool is_obsolete = indexed_hash(index) && (target == NULL || !is_hash_index(target, index));

		index_close(index, AccessShareLock);
		if (is_obsolete)
			relation_drop(oid);
	}
}

/*
 * Can rows be updated in any order, without a passing conflict with one that is yet to be changed?
 * They can unless something other than the key has to be unique.
 */
bool
target_updates_are_safe(const Target *target)
{
	Relation table = table_open(target->relid, AccessShareLock);
	bool safe = true;

	foreach_oid(oid, RelationGetIndexList(table))
	{
		Relation index = index_open(oid, AccessShareLock);
		Form_pg_index form = index->rd_index;

		if ((form->indisunique || form->indisexclusion) &&
			(target->order == NIL || !is_key_index(target, table, index)))
		{
			safe &= RelationGetIndexPredicate(index) == NIL;
			for (int i = 0; i < form->indnkeyatts; i++)
				safe &= target_key_position(target, form->indkey.values[i]) >= 0;
		}
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return safe;
}

/* A target without a key, of all the columns that are not generated. */
Target *
target_of_all_columns(Oid relid)
{
	TupleDesc table = relation_columns(relid);
	List *names = NIL;

	foreach_ptr(char, name, column_names(table))
	{
		if (!TupleDescAttr(table, column_index(table, name))->attgenerated)
			names = lappend(names, name);
	}
	return target_create(relid, names, NIL, MATCH_IMAGE);
}
