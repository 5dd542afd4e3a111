/*
 * Checking a writer's unique and exclusion constraints before or after their usual time.
 *
 * The later check is the one that the server makes for a DEFERRABLE constraint, but its queue is a
 * tuplestore, and it also serves indexes that belong to no constraint.  Constraints that are
 * declared DEFERRABLE are left to the server.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/index.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "util/compat.h"
#include "write/unique.h"
#include "write/writer_state.h"

/* The columns of a queued check. */
enum
{
	QUEUED_TID,
	QUEUED_INDEX,
	QUEUED_COLUMNS
};

typedef struct UniqueIndex
{
	Relation index;
	IndexInfo *info;
	ExprState *predicate;
} UniqueIndex;

struct UniqueChecker
{
	Writer *writer;
	List *indexes;		/* of UniqueIndex */
	List *index_oids;	/* in the same order */
	Bitmapset *columns; /* that they read, as pull_varattnos() numbers them */
	TupleTableSlot *other_row;
	TupleDesc queue_desc;
	Tuplestorestate *queue;
};

static void
add_index(UniqueChecker *self, Relation index, IndexInfo *info)
{
	UniqueIndex *unique = palloc(sizeof(UniqueIndex));

	/* This looks up the operators that compare its keys. */
	if (info->ii_ExclusionOps == NULL)
		BuildSpeculativeIndexInfo(index, info);
	*unique = (UniqueIndex){index, info, ExecPrepareQual(info->ii_Predicate, self->writer->estate)};
	self->indexes = lappend(self->indexes, unique);
	self->index_oids = lappend_oid(self->index_oids, RelationGetRelid(index));

	for (int i = 0; i < info->ii_NumIndexKeyAttrs; i++)
	{
		if (info->ii_IndexAttrNumbers[i] != InvalidAttrNumber)
			self->columns = bms_add_member(self->columns, info->ii_IndexAttrNumbers[i] -
															  FirstLowInvalidHeapAttributeNumber);
	}
	pull_varattnos((Node *) info->ii_Expressions, 1, &self->columns);
	pull_varattnos((Node *) info->ii_Predicate, 1, &self->columns);
}

/* Call in the writer's memory context. */
UniqueChecker *
unique_begin(Writer *writer)
{
	UniqueChecker *self = palloc0(sizeof(UniqueChecker));

	self->writer = writer;
	for (int i = 0; i < writer->info->ri_NumIndices; i++)
	{
		Relation index = writer->info->ri_IndexRelationDescs[i];
		IndexInfo *info = writer->info->ri_IndexRelationInfo[i];

		if ((info->ii_Unique || info->ii_ExclusionOps != NULL) && info->ii_ReadyForInserts &&
			index->rd_index->indimmediate)
			add_index(self, index, info);
	}
	self->other_row = table_slot_create(writer->table, &writer->estate->es_tupleTable);
	self->queue_desc = CreateTemplateTupleDesc(QUEUED_COLUMNS);
	TupleDescInitEntry(self->queue_desc, QUEUED_TID + 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(self->queue_desc, QUEUED_INDEX + 1, NULL, INT4OID, -1, 0);
	self->queue = tuplestore_begin_heap(false, false, work_mem);
	return self;
}

/* False if two rows of the table are sure to look the same to all of these constraints. */
bool
unique_may_differ(const UniqueChecker *self, TupleTableSlot *a, TupleTableSlot *b)
{
	slot_getallattrs(a);
	slot_getallattrs(b);
	for (int member = -1; (member = bms_next_member(self->columns, member)) >= 0;)
	{
		int i = member + FirstLowInvalidHeapAttributeNumber - 1;
		Form_pg_attribute column;

		/* An expression may read the whole row. */
		if (i < 0)
			return true;
		column = TupleDescAttr(self->writer->desc, i);
		if (a->tts_isnull[i] != b->tts_isnull[i])
			return true;
		if (!a->tts_isnull[i] &&
			!datumIsEqual(a->tts_values[i], b->tts_values[i], column->attbyval, column->attlen))
			return true;
	}
	return false;
}

/* Make the scan keys that find a row's conflicts.  Returns false if it can have none. */
static bool
make_scan_keys(const UniqueIndex *unique, EState *estate, TupleTableSlot *row, ScanKey keys)
{
	IndexInfo *info = unique->info;
	bool excludes = info->ii_ExclusionOps != NULL;
	const uint16 *strategies = excludes ? info->ii_ExclusionStrats : info->ii_UniqueStrats;
	const Oid *procedures = excludes ? info->ii_ExclusionProcs : info->ii_UniqueProcs;
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];

	GetPerTupleExprContext(estate)->ecxt_scantuple = row;
	if (!ExecQual(unique->predicate, GetPerTupleExprContext(estate)))
		return false;
	FormIndexDatum(info, row, estate, values, nulls);
	for (int i = 0; i < info->ii_NumIndexKeyAttrs; i++)
	{
		if (nulls[i] && !info->ii_NullsNotDistinct)
			return false;
		ScanKeyEntryInitialize(&keys[i], nulls[i] ? SK_ISNULL | SK_SEARCHNULL : 0,
							   (AttrNumber) (i + 1), strategies[i], InvalidOid,
							   unique->index->rd_indcollation[i], procedures[i], values[i]);
	}
	return true;
}

static bool
has_conflict(UniqueChecker *self, const UniqueIndex *unique, TupleTableSlot *row,
			 ItemPointer own_tid)
{
	int key_count = unique->info->ii_NumIndexKeyAttrs;
	ScanKeyData keys[INDEX_MAX_KEYS];
	IndexScanDesc scan;
	bool found = false;

	if (!make_scan_keys(unique, self->writer->estate, row, keys))
		return false;

	/* SnapshotSelf shows what the present command has written so far. */
	scan = index_beginscan(self->writer->table, unique->index, SnapshotSelf, NULL, key_count, 0);
	index_rescan(scan, keys, key_count, NULL, 0);
	while (!found && index_getnext_slot(scan, ForwardScanDirection, self->other_row))
		found = !ItemPointerEquals(&self->other_row->tts_tid, own_tid);
	ExecClearTuple(self->other_row);
	index_endscan(scan);
	return found;
}

/*
 * Would updating the row at own_tid to these values conflict with another row?  A lossy index may
 * give a false yes.  Call in a short-lived memory context.
 */
bool
unique_is_taken(UniqueChecker *self, TupleTableSlot *row, ItemPointer own_tid)
{
	foreach_ptr(UniqueIndex, unique, self->indexes)
	{
		if (has_conflict(self, unique, row, own_tid))
			return true;
	}
	return false;
}

/*
 * Index the new version of an updated row, and leave its conflicts for unique_end().  Returns the
 * indexes that the server is to recheck, as ExecInsertIndexTuples() does.
 */
List *
unique_insert_deferred(UniqueChecker *self, TupleTableSlot *row, TU_UpdateIndexes indexes)
{
	Writer *writer = self->writer;
	List *conflicts = ExecInsertIndexTuples(writer->info, row, writer->estate, true, true, NULL,
											self->index_oids, indexes == TU_Summarizing);

	foreach_oid(oid, self->index_oids)
	{
		Datum values[QUEUED_COLUMNS] = {Int64GetDatum(tid_to_int64(&row->tts_tid)),
										Int32GetDatum(foreach_current_index(oid))};
		bool nulls[QUEUED_COLUMNS] = {0};

		if (list_member_oid(conflicts, oid))
			tuplestore_putvalues(self->queue, self->queue_desc, values, nulls);
	}
	return list_difference_oid(conflicts, self->index_oids);
}

static void
recheck(TupleTableSlot *queued, void *arg)
{
	UniqueChecker *self = arg;
	Writer *writer = self->writer;
	const UniqueIndex *unique;
	ItemPointerData tid;
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];

	slot_getallattrs(queued);
	tid = tid_from_int64(DatumGetInt64(queued->tts_values[QUEUED_TID]));
	unique = list_nth(self->indexes, DatumGetInt32(queued->tts_values[QUEUED_INDEX]));
	writer_fetch_old_row(writer, &tid);
	ResetPerTupleExprContext(writer->estate);
	GetPerTupleExprContext(writer->estate)->ecxt_scantuple = writer->old_row;
	FormIndexDatum(unique->info, writer->old_row, writer->estate, values, nulls);
	if (unique->info->ii_ExclusionOps != NULL)
		check_exclusion_constraint(writer->table, unique->index, unique->info, &tid, values, nulls,
								   writer->estate, false);
	else
		(void) index_insert(unique->index, values, nulls, &tid, writer->table,
							UNIQUE_CHECK_EXISTING, false, unique->info);
}

/* Raise the server's error for any conflict that is left.  No trigger may have run meanwhile. */
void
unique_end(UniqueChecker *self)
{
	(void) sink_drain(self->queue, self->queue_desc, (RowSink){recheck, self});
	tuplestore_end(self->queue);
}
