/*
 * What a dry run has written to the catalog.
 *
 * A refresh updates its dataset's rows, so a dry run that did the same would wait for it, or keep
 * it waiting.  Its rows therefore stay in memory.  A scan merges them, in the order of its index,
 * with the stored rows that the run has not deleted.  An update is a delete and an insert, and each
 * is undone with its subtransaction.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/nbtree.h"
#include "access/xact.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/overlay.h"
#include "util/compat.h"
#include "util/dry_run.h"

typedef struct Added
{
	HeapTuple row; /* its t_self is made up, with a block that no table has */
	SubTransactionId level;
} Added;

typedef struct Deleted
{
	ItemPointerData row;
	SubTransactionId level;
} Deleted;

typedef struct Overlay
{
	Oid relid;
	List *added;
	HTAB *deleted;
} Overlay;

struct OverlayScan
{
	const Overlay *overlay; /* NULL if the table has none */
	Relation table;
	Relation index;
	ScanDirection direction;
	List *added;	  /* the rows that are yet to be returned, in order */
	HeapTuple stored; /* the next one, if it has been fetched */
	bool is_at_end;	  /* of the stored rows */
};

/* In the dry run's memory. */
static List *overlays = NIL;
static uint32 added_count = 0;

static void
forget_overlays(void *arg)
{
	overlays = NIL;
	added_count = 0;
}

static void
undo_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	foreach_ptr(Overlay, overlay, overlays)
	{
		HASH_SEQ_STATUS status;
		Deleted *deleted;

		while (overlay->added != NIL && ((Added *) llast(overlay->added))->level >= id)
			overlay->added = list_delete_last(overlay->added);
		hash_seq_init(&status, overlay->deleted);
		while ((deleted = hash_seq_search(&status)) != NULL)
		{
			if (deleted->level >= id)
				(void) hash_search(overlay->deleted, &deleted->row, HASH_REMOVE, NULL);
		}
	}
}

static Overlay *
find(Relation table)
{
	foreach_ptr(Overlay, overlay, overlays)
	{
		if (overlay->relid == RelationGetRelid(table))
			return overlay;
	}
	return NULL;
}

/* Call in the dry run's memory context. */
static Overlay *
find_or_create(Relation table)
{
	static bool is_registered = false;
	HASHCTL control = {.keysize = sizeof(ItemPointerData),
					   .entrysize = sizeof(Deleted),
					   .hcxt = CurrentMemoryContext};
	Overlay *overlay = find(table);

	if (overlay != NULL)
		return overlay;
	if (!is_registered)
		RegisterSubXactCallback(undo_subtransaction, NULL);
	is_registered = true;
	if (overlays == NIL)
	{
		MemoryContextCallback *at_end = palloc0(sizeof(MemoryContextCallback));

		at_end->func = forget_overlays;
		MemoryContextRegisterResetCallback(CurrentMemoryContext, at_end);
	}
	overlay = palloc(sizeof(Overlay));
	*overlay =
		(Overlay){RelationGetRelid(table), NIL,
				  hash_create("dlt overlay", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	overlays = lappend(overlays, overlay);
	return overlay;
}

void
overlay_insert(Relation table, HeapTuple row)
{
	MemoryContext previous = MemoryContextSwitchTo(dry_run_context());
	Overlay *overlay = find_or_create(table);
	Added *added = palloc(sizeof(Added));

	*added = (Added){heap_copytuple(row), GetCurrentSubTransactionId()};
	ItemPointerSet(&added->row->t_self, MaxBlockNumber - added_count++, FirstOffsetNumber);
	HeapTupleHeaderSetXmin(added->row->t_data, GetCurrentTransactionId());
	overlay->added = lappend(overlay->added, added);
	MemoryContextSwitchTo(previous);
}

void
overlay_delete(Relation table, HeapTuple row)
{
	MemoryContext previous = MemoryContextSwitchTo(dry_run_context());
	bool was_deleted;
	Deleted *deleted =
		hash_search(find_or_create(table)->deleted, &row->t_self, HASH_ENTER, &was_deleted);

	if (!was_deleted)
		deleted->level = GetCurrentSubTransactionId();
	MemoryContextSwitchTo(previous);
}

static bool
is_deleted(const Overlay *overlay, HeapTuple row)
{
	return overlay != NULL && hash_search(overlay->deleted, &row->t_self, HASH_FIND, NULL) != NULL;
}

static bool
has_keys(HeapTuple row, TupleDesc desc, ScanKey keys, int key_count)
{
	for (int i = 0; i < key_count; i++)
	{
		bool is_null;
		Datum value = heap_getattr(row, keys[i].sk_attno, desc, &is_null);

		if (is_null || !DatumGetBool(FunctionCall2Coll(&keys[i].sk_func, keys[i].sk_collation,
													   value, keys[i].sk_argument)))
			return false;
	}
	return true;
}

/* Does the scan come to one row before another?  Nulls sort last. */
static bool
precedes(const OverlayScan *self, HeapTuple a, HeapTuple b)
{
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(self->index); i++)
	{
		AttrNumber column = self->index->rd_index->indkey.values[i];
		bool a_is_null;
		bool b_is_null;
		Datum a_value = heap_getattr(a, column, RelationGetDescr(self->table), &a_is_null);
		Datum b_value = heap_getattr(b, column, RelationGetDescr(self->table), &b_is_null);
		int order = (int) a_is_null - (int) b_is_null;

		if (!a_is_null && !b_is_null)
			order = DatumGetInt32(FunctionCall2Coll(
				index_getprocinfo(self->index, (AttrNumber) (i + 1), BTORDER_PROC),
				self->index->rd_indcollation[i], a_value, b_value));
		if (order != 0)
			return (order < 0) == ScanDirectionIsForward(self->direction);
	}
	return false;
}

/* The keys number the table's columns, as they do until the scan of the stored rows has begun. */
OverlayScan *
overlay_begin_scan(Relation table, Relation index, ScanKey keys, int key_count,
				   ScanDirection direction)
{
	OverlayScan *self = palloc(sizeof(OverlayScan));

	*self = (OverlayScan){find(table), table, index, direction};
	if (self->overlay == NULL)
		return self;
	foreach_ptr(Added, added, self->overlay->added)
	{
		int place = list_length(self->added);

		if (!has_keys(added->row, RelationGetDescr(table), keys, key_count) ||
			is_deleted(self->overlay, added->row))
			continue;
		while (place > 0 && precedes(self, added->row, list_nth(self->added, place - 1)))
			place--;
		self->added = list_insert_nth(self->added, place, added->row);
	}
	return self;
}

/* The next row, or NULL. */
HeapTuple
overlay_next(OverlayScan *self, SysScanDesc stored)
{
	HeapTuple row;

	while (self->stored == NULL && !self->is_at_end)
	{
		row = systable_getnext_ordered(stored, self->direction);
		self->is_at_end = row == NULL;
		if (row != NULL && !is_deleted(self->overlay, row))
			self->stored = row;
	}
	if (self->added != NIL &&
		(self->stored == NULL || precedes(self, linitial(self->added), self->stored)))
	{
		row = linitial(self->added);
		self->added = list_delete_first(self->added);
		return row;
	}
	row = self->stored;
	self->stored = NULL;
	return row;
}
