/*
 * Finding a target's rows by key.
 *
 * A finder uses the index that target.c chooses, or scans the whole table if there is none.  For
 * many keys in ascending order it steps along the index instead of descending it; see sweep.c.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/table.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "util/compat.h"
#include "util/query.h"
#include "util/relation.h"
#include "write/finder.h"

/* A descent of an index costs about as much as stepping over this many entries. */
#define STEPS_PER_DESCENT 16

static void
prepare_key(ScanKey key, Relation index, int place, StrategyNumber strategy)
{
	Oid test = get_opfamily_member(index->rd_opfamily[place], index->rd_opcintype[place],
								   index->rd_opcintype[place], (int16) strategy);

	ScanKeyEntryInitialize(key, 0, (AttrNumber) (place + 1), strategy, InvalidOid,
						   index->rd_indcollation[place], get_opcode(test), (Datum) 0);
}

/* Build the scan keys for the finder's index, all but their arguments. */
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
				target->key
					->columns[target_key_position(target, index->rd_index->indkey.values[i])];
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
	finder->index = whole_table ? NULL : target_open_index(target, finder->table);
	finder->direction = ForwardScanDirection;
	finder->swept = -1;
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

/* Does the index sort keys as sorter.c does, so that a sweep can use it? */
static bool
index_has_key_order(const Finder *finder)
{
	const Target *target = finder->target;
	Relation index = finder->index;

	if (index == NULL || finder->by_hash)
		return false;
	for (int i = 0; i < target->key->count; i++)
	{
		int column = target->key->columns[i];

		if (finder->key_columns[i] != column || index->rd_indoption[i] != 0 ||
			TupleDescAttr(RelationGetDescr(index), i)->attlen !=
				TupleDescAttr(target->desc, column)->attlen)
			return false;
	}
	return true;
}

/*
 * Open a finder for about key_count calls of finder_seek_onward(), or return NULL if the table has
 * no pages.  With a count of 0, keys may come in any order.
 */
Finder *
finder_open_for_keys(const Target *target, int64 key_count)
{
	Finder *finder = finder_open(target, false);

	/* Count pages, since looking for a row could read all those that a purge has emptied. */
	if (RelationGetNumberOfBlocks(finder->table) == 0)
	{
		finder_close(finder);
		return NULL;
	}
	if (key_count > 0 && index_has_key_order(finder) &&
		(double) key_count * STEPS_PER_DESCENT >= relation_estimate_rows(target->relid))
		finder->sweep = sweep_begin(finder->table, finder->index, finder->snapshot, target->key);
	return finder;
}

static void
set_keys(Finder *finder, TupleTableSlot *row)
{
	slot_getallattrs(row);
	if (finder->by_hash)
	{
		finder->keys[0].sk_argument =
			UInt64GetDatum(row_key_hash(finder->target->key, row->tts_values, row->tts_isnull));
		return;
	}
	for (int i = 0; i < finder->key_count; i++)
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

	finder->swept = -1;
	if (finder->index != NULL && row != NULL)
		set_keys(finder, row);
	previous = MemoryContextSwitchTo(GetMemoryChunkContext(finder));
	if (finder->index != NULL)
		index_rescan(finder->index_scan, finder->keys, finder->index_scan->numberOfKeys, NULL, 0);
	else
		table_rescan(finder->table_scan, NULL);
	MemoryContextSwitchTo(previous);
}

/*
 * Have finder_next() give a key's rows whose first order column compares with the bound as the
 * B-tree strategy says, nearest to the bound first.  InvalidStrategy gives all of them, last first.
 * The row may be NULL if the key has no columns.
 */
void
finder_seek_range(Finder *finder, TupleTableSlot *row, StrategyNumber strategy, const Datum *bound)
{
	bool is_backward = strategy == InvalidStrategy || strategy == BTLessStrategyNumber ||
					   strategy == BTLessEqualStrategyNumber;

	Assert(finder->target->order != NIL);
	finder->keys[finder->key_count] = finder->bounds[strategy];
	if (strategy != InvalidStrategy)
		finder->keys[finder->key_count].sk_argument = *bound;
	finder->direction = is_backward ? BackwardScanDirection : ForwardScanDirection;
	finder_seek(finder, row);
}

/*
 * Like finder_seek(), for keys that come in ascending order.  If the target has an order,
 * finder_next() may be called just once, and gives the key's last row.
 */
void
finder_seek_onward(Finder *finder, TupleTableSlot *row)
{
	bool has_order = finder->target->order != NIL;
	int64 entries = finder->sweep ? sweep_past(finder->sweep, row) : -1;

	/* The sweep fetches only a key's last entry.  If that does not settle it, descend the index. */
	if (entries == 0 || entries == 1)
		finder->swept = entries == 1 && sweep_fetch_last(finder->sweep, finder->stored);
	else if (entries > 1 && has_order && sweep_fetch_last(finder->sweep, finder->stored))
		finder->swept = 1;
	else if (has_order)
		finder_seek_range(finder, row, InvalidStrategy, NULL);
	else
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

static bool
scan_next(Finder *finder)
{
	/* A scan keeps what it allocates, and we are called in contexts that do not last. */
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(finder));
	bool found =
		finder->index ?
			index_getnext_slot(finder->index_scan, finder->direction, finder->stored) :
			table_scan_getnextslot(finder->table_scan, ForwardScanDirection, finder->stored);

	MemoryContextSwitchTo(previous);
	return found;
}

/* Go to the next row, which Finder.row and Finder.stored then have.  Returns false at the end. */
bool
finder_next(Finder *finder)
{
	bool found = finder->swept < 0 ? scan_next(finder) : finder->swept > 0;

	finder->swept = Min(finder->swept, 0);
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

/* Like finder_next(), but skip the candidates that do not have this row's key. */
bool
finder_next_of_key(Finder *finder, TupleTableSlot *row)
{
	while (finder_next(finder))
	{
		if (row_key_equal(finder->target->key, finder->row, row))
			return true;
	}
	return false;
}

/* Find the first stored row with this row's key. */
bool
finder_find_key(Finder *finder, TupleTableSlot *row)
{
	finder_seek(finder, row);
	return finder_next_of_key(finder, row);
}

/* Close a finder.  NULL is allowed, since finder_open_for_keys() may return that. */
void
finder_close(Finder *finder)
{
	if (finder == NULL)
		return;
	ExecDropSingleTupleTableSlot(finder->stored);
	if (finder->sweep != NULL)
		sweep_end(finder->sweep);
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

bool
finder_target_is_empty(const Target *target)
{
	Finder *finder = finder_open(target, true);
	bool found = finder_next(finder);

	finder_close(finder);
	return !found;
}
