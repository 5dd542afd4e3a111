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
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/sorter.h"
#include "write/target.h"

#define MAX_PLAIN_COLUMNS 4

/* The key lists positions among the named columns, counted from 0. */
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
static int
key_position(const Target *target, AttrNumber number)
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

		if (i < target->key->count ?
				key_position(target, number) < 0 :
				number != order_column(target, i) || index->rd_indoption[i] != 0)
			return false;
		column = TupleDescAttr(RelationGetDescr(table), number - 1);
		if ((must_be_unique && !column->attnotnull) ||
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
		if (!IsA(var, Var) || key_position(target, var->varattno) != foreach_current_index(var))
			return false;
	}
	return true;
}

/* The index to find rows by, open; or NULL. */
static Relation
open_index(const Target *target, Relation table)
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

/* A plain index also serves the queries that join a state table by its key. */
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

/* This blocks no reader.  It is cheapest once the table is loaded. */
void
target_ensure_index(const Target *target)
{
	Relation table = table_open(target->relid, AccessShareLock);
	Relation index = open_index(target, table);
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
	relation_try_index(target->relid,
					   target->order != NIL || suits_plain_index(target) ?
						   psprintf("(%s)", names_join(names)) :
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
 * Can a row be updated in place without tripping over one that is yet to be changed?  It can
 * unless something other than the key has to be unique.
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
				safe &= key_position(target, form->indkey.values[i]) >= 0;
		}
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return safe;
}

static void
prepare_key(ScanKey key, Relation index, int place, StrategyNumber strategy)
{
	Oid test = get_opfamily_member(index->rd_opfamily[place], index->rd_opcintype[place],
								   index->rd_opcintype[place], (int16) strategy);

	ScanKeyEntryInitialize(key, 0, (AttrNumber) (place + 1), strategy, InvalidOid,
						   index->rd_indcollation[place], get_opcode(test), (Datum) 0);
}

static void
prepare_keys(Finder *finder)
{
	const Target *target = finder->target;
	Relation index = finder->index;

	finder->by_hash = index->rd_index->indkey.values[0] == InvalidAttrNumber;
	finder->key_count = finder->by_hash ? 1 : target->key->count;
	for (int i = 0; i < finder->key_count; i++)
	{
		prepare_key(&finder->keys[i], index, i, BTEqualStrategyNumber);
		if (!finder->by_hash)
			finder->key_columns[i] =
				target->key->columns[key_position(target, index->rd_index->indkey.values[i])];
	}
	if (target->order == NIL)
		return;
	ScanKeyEntryInitialize(&finder->bounds[InvalidStrategy], SK_ISNULL | SK_SEARCHNOTNULL,
						   (AttrNumber) (finder->key_count + 1), InvalidStrategy, InvalidOid,
						   InvalidOid, InvalidOid, (Datum) 0);
	for (StrategyNumber strategy = 1; strategy <= BTMaxStrategyNumber; strategy++)
		prepare_key(&finder->bounds[strategy], index, finder->key_count, strategy);
}

/*
 * A finder sees the table as it was when the finder was opened.  With whole_table it is for one
 * pass over all rows, and needs no finder_seek().
 */
Finder *
finder_open(const Target *target, bool whole_table)
{
	Finder *finder = palloc0(sizeof(Finder));

	finder->target = target;
	finder->table = table_open(target->relid, AccessShareLock);
	finder->snapshot = snapshot_register_current();
	finder->stored = table_slot_create(finder->table, NULL);
	finder->row = MakeSingleTupleTableSlot(target->desc, &TTSOpsVirtual);
	finder->index = whole_table ? NULL : open_index(target, finder->table);
	finder->direction = ForwardScanDirection;
	if (finder->index == NULL && !whole_table && target->order != NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table %s has lost its primary key", relation_name(target->relid)),
				errhint("Add it again."));
	if (finder->index == NULL)
		finder->table_scan = table_beginscan(finder->table, finder->snapshot, 0, NULL);
	else
	{
		prepare_keys(finder);
		finder->index_scan = index_beginscan(finder->table, finder->index, finder->snapshot, NULL,
											 finder->key_count + (target->order != NIL), 0);
	}
	return finder;
}

static void
set_keys(Finder *finder, TupleTableSlot *row)
{
	if (row != NULL)
		slot_getallattrs(row);
	if (finder->by_hash)
		finder->keys[0].sk_argument =
			UInt64GetDatum(row_key_hash(finder->target->key, row->tts_values, row->tts_isnull));
	for (int i = 0; !finder->by_hash && i < finder->key_count; i++)
	{
		finder->keys[i].sk_argument = row->tts_values[finder->key_columns[i]];
		finder->keys[i].sk_flags =
			row->tts_isnull[finder->key_columns[i]] ? SK_ISNULL | SK_SEARCHNULL : 0;
	}
}

/* Have finder_next() give the rows that may have this row's key.  The caller compares them. */
void
finder_seek(Finder *finder, TupleTableSlot *row)
{
	MemoryContext previous;

	if (finder->index != NULL)
		set_keys(finder, row);
	previous = MemoryContextSwitchTo(GetMemoryChunkContext(finder));
	if (finder->index != NULL)
		index_rescan(finder->index_scan, finder->keys, finder->index_scan->numberOfKeys, NULL, 0);
	else
		table_rescan(finder->table_scan, NULL);
	MemoryContextSwitchTo(previous);
}

/*
 * For a target that has an order, have finder_next() give the rows of a key whose first column of
 * the order stands so to the bound, nearest first.  InvalidStrategy gives them all, last first.
 * The row may be NULL if the key has no columns.
 */
void
finder_seek_range(Finder *finder, TupleTableSlot *row, StrategyNumber strategy, const Datum *bound)
{
	finder->keys[finder->key_count] = finder->bounds[strategy];
	if (strategy != InvalidStrategy)
		finder->keys[finder->key_count].sk_argument = *bound;
	finder->direction =
		strategy < BTEqualStrategyNumber ? BackwardScanDirection : ForwardScanDirection;
	finder_seek(finder, row);
}

static void
show_stored_row(Finder *finder)
{
	TupleTableSlot *stored = finder->stored;

	slot_getallattrs(stored);
	ExecClearTuple(finder->row);
	foreach_int(number, finder->target->columns)
	{
		finder->row->tts_values[foreach_current_index(number)] = stored->tts_values[number - 1];
		finder->row->tts_isnull[foreach_current_index(number)] = stored->tts_isnull[number - 1];
	}
	ExecStoreVirtualTuple(finder->row);
}

bool
finder_next(Finder *finder)
{
	/* A scan keeps what it allocates, and we are called in contexts that do not last. */
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(finder));
	bool found =
		finder->index ?
			index_getnext_slot(finder->index_scan, finder->direction, finder->stored) :
			table_scan_getnextslot(finder->table_scan, ForwardScanDirection, finder->stored);

	MemoryContextSwitchTo(previous);
	CHECK_FOR_INTERRUPTS();
	if (found)
		show_stored_row(finder);
	return found;
}

/* Go to a row that is known to exist. */
void
finder_fetch(Finder *finder, ItemPointer tid)
{
	if (!table_tuple_fetch_row_version(finder->table, tid, SnapshotAny, finder->stored))
		elog(ERROR, "could not fetch a row of %s", RelationGetRelationName(finder->table));
	show_stored_row(finder);
}

/* Find the first stored row with this row's key. */
bool
finder_find_key(Finder *finder, TupleTableSlot *row)
{
	finder_seek(finder, row);
	while (finder_next(finder))
	{
		if (row_key_equal(finder->target->key, finder->row, row))
			return true;
	}
	return false;
}

void
finder_close(Finder *finder)
{
	ExecDropSingleTupleTableSlot(finder->stored);
	if (finder->index == NULL)
		table_endscan(finder->table_scan);
	else
	{
		index_endscan(finder->index_scan);
		index_close(finder->index, AccessShareLock);
	}
	UnregisterSnapshot(finder->snapshot);
	table_close(finder->table, NoLock);
}
