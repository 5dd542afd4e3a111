/*
 * A source's change log: a table with a row for each batch of changes, the sequence that
 * numbers the batches, and the composite type of the rows in them.
 *
 * Batches are inserted and deleted.  They are updated only by convert.c, while their table is
 * locked exclusively.  They hold arrays of a real type so that pg_dump writes them as text.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/log.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/sequence.h"

/* LZ4 costs less than the writing that it saves.  The server's own method costs more. */
#ifdef USE_LZ4
#define ARRAY_STORAGE "COMPRESSION lz4"
#else
#define ARRAY_STORAGE "STORAGE EXTERNAL"
#endif

enum
{
	COL_ID,
	COL_FIRST_ID,
	COL_CHANGED_AT,
	COL_MARKS,
	COL_NEEDS,
	COL_INSERTS,
	COL_UPDATES,
	COL_DELETES,
	COL_PURGES,
	COL_BYTES,
	COL_OPS,
	COL_ROWS,
	COL_COMMANDS,
	LOG_COLUMNS
};

static Oid
log_part(int32 source_id, const char *suffix)
{
	char name[NAMEDATALEN];

	snprintf(name, sizeof(name), "log_%d%s", source_id, suffix);
	return internal_relation(name);
}

/* Look up a source's log, and return false if any part is missing.  This takes no lock. */
bool
log_find(int32 source_id, Log *log)
{
	log->source_id = source_id;
	log->table = log_part(source_id, "");
	log->sequence = log_part(source_id, "_batch");
	log->row_relation = log_part(source_id, "_row");
	log->row_type = get_rel_type_id(log->row_relation);
	return OidIsValid(log->table) && OidIsValid(log->sequence) && OidIsValid(log->row_type);
}

/* Create a source's log. attributes is the row type's first columns, as CREATE TYPE lists them. */
void
log_create(int32 source_id, const char *attributes)
{
	char *name = psprintf("%s.log_%d", INTERNAL_SCHEMA, source_id);
	SavedRole saved;

	role_enter_internal(&saved);
	ddl_run_sql("CREATE TYPE %s_row AS (%s)", name, attributes);
	ddl_run_sql("REVOKE ALL ON TYPE %s_row FROM PUBLIC", name);
	ddl_run_sql("CREATE TABLE %s (batch_id bigint PRIMARY KEY, first_batch_id bigint,"
				" changed_at timestamptz, marks integer, needs integer, inserts integer,"
				" updates integer, deletes integer, purges integer, bytes integer,"
				" ops text, rows %s_row[], commands integer[])",
				name, name);
	ddl_run_sql("ALTER TABLE %s ALTER ops SET " ARRAY_STORAGE ", ALTER rows SET " ARRAY_STORAGE
				", ALTER commands SET " ARRAY_STORAGE,
				name);
	ddl_run_sql("CREATE SEQUENCE %s_batch OWNED BY %s.batch_id", name, name);
	relation_make_private(log_part(source_id, ""));
	relation_make_private(log_part(source_id, "_batch"));
	role_leave(&saved);
}

void
log_drop(int32 source_id)
{
	Oid row_type = get_rel_type_id(log_part(source_id, "_row"));

	relation_drop(log_part(source_id, ""));
	if (OidIsValid(row_type))
		object_drop(TypeRelationId, row_type);
}

/*
 * Insert a batch and its index entry.
 *
 * A log's only index is its primary key, so we can skip the executor's costly description of
 * indexes.  The exceptions are a restore that has yet to make it, and REINDEX CONCURRENTLY.
 */
static void
insert_batch(Relation table, HeapTuple tuple, Datum id)
{
	Oid key = RelationGetPrimaryKeyIndex(table, false);
	bool is_null = false;
	Relation index;

	/* Asking for the key has filled rd_indexlist. */
	if (!OidIsValid(key) || list_length(table->rd_indexlist) != 1)
	{
		CatalogTupleInsert(table, tuple);
		return;
	}
	index = index_open(key, RowExclusiveLock);
	simple_heap_insert(table, tuple);
	(void) index_insert(index, &id, &is_null, &tuple->t_self, table, UNIQUE_CHECK_YES, false, NULL);
	index_close(index, RowExclusiveLock);
}

/*
 * Number a batch and add it.  False if this transaction has dropped the log.
 *
 * For log_has_appender(), a lock is held from before the id is taken until the batch can be found,
 * and no longer.  It is on the row type because a weak lock on a relation is the cheapest there is.
 */
bool
log_append(const Log *log, Batch *batch)
{
	Relation table = try_table_open(log->table, RowExclusiveLock);
	Datum values[LOG_COLUMNS];
	bool nulls[LOG_COLUMNS] = {0};
	HeapTuple tuple;

	if (table == NULL)
		return false;
	LockRelationOid(log->row_relation, RowExclusiveLock);
	batch->id = sequence_take(log->sequence, 1);
	if (batch->first_id == 0)
		batch->first_id = batch->id;

	values[COL_ID] = Int64GetDatum(batch->id);
	values[COL_FIRST_ID] = Int64GetDatum(batch->first_id);
	values[COL_CHANGED_AT] = Int64GetDatum(batch->changed_at);
	values[COL_MARKS] = Int32GetDatum(batch->marks);
	values[COL_NEEDS] = Int32GetDatum(batch->needs);
	values[COL_INSERTS] = Int32GetDatum(batch->counts.inserts);
	values[COL_UPDATES] = Int32GetDatum(batch->counts.updates);
	values[COL_DELETES] = Int32GetDatum(batch->counts.deletes);
	values[COL_PURGES] = Int32GetDatum(batch->counts.purges);
	values[COL_BYTES] = Int32GetDatum(batch->bytes);
	values[COL_OPS] = batch->ops;
	values[COL_ROWS] = batch->rows;
	values[COL_COMMANDS] = batch->commands;
	for (int i = COL_OPS; i < LOG_COLUMNS; i++)
		nulls[i] = values[i] == (Datum) 0;

	tuple = heap_form_tuple(RelationGetDescr(table), values, nulls);
	insert_batch(table, tuple, values[COL_ID]);
	heap_freetuple(tuple);
	UnlockRelationOid(log->row_relation, RowExclusiveLock);
	table_close(table, NoLock);
	return true;
}

int64
log_last_id(const Log *log)
{
	return sequence_take(log->sequence, 0) - 1;
}

/* Might another transaction have taken an id whose batch cannot be found yet? */
bool
log_has_appender(const Log *log)
{
	LOCKTAG tag;
	int count;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, log->row_relation);
	pfree(GetLockConflicts(&tag, ShareLock, &count));
	return count > 0;
}

/* Bytes on disk, dead space included. */
int64
log_size(const Log *log)
{
	Relation table = table_open(log->table, AccessShareLock);
	Relation toast = table_open(table->rd_rel->reltoastrelid, AccessShareLock);
	int64 blocks = (int64) RelationGetNumberOfBlocks(table) + RelationGetNumberOfBlocks(toast);

	table_close(toast, AccessShareLock);
	table_close(table, AccessShareLock);
	return blocks * BLCKSZ;
}

/* Scan the batches whose ids are in the ranges, in order. */
LogScan *
log_scan_begin(const Log *log, List *ranges, Snapshot snapshot)
{
	LogScan *scan = palloc0(sizeof(LogScan));
	Oid index;

	scan->table = table_open(log->table, AccessShareLock);
	index = RelationGetPrimaryKeyIndex(scan->table, false);
	if (!OidIsValid(index))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("change log %s has no primary key", relation_name(log->table)),
				errhint("If a restore is under way, let it finish."));
	scan->index = index_open(index, AccessShareLock);
	scan->scan = index_beginscan(scan->table, scan->index, snapshot, NULL, 2, 0);
	scan->slot = table_slot_create(scan->table, NULL);
	scan->ranges = ranges;
	return scan;
}

/* Fetch the next batch into the slot, going on to the next range when one is exhausted. */
static bool
fetch_next(LogScan *scan)
{
	while (!scan->in_range || !index_getnext_slot(scan->scan, ForwardScanDirection, scan->slot))
	{
		const IdRange *range;
		ScanKeyData keys[2];

		if (scan->next_range == list_length(scan->ranges))
			return false;
		range = list_nth(scan->ranges, scan->next_range++);
		ScanKeyInit(&keys[0], 1, BTGreaterEqualStrategyNumber, F_INT8GE,
					Int64GetDatum(range->first));
		ScanKeyInit(&keys[1], 1, BTLessEqualStrategyNumber, F_INT8LE, Int64GetDatum(range->last));
		index_rescan(scan->scan, keys, 2, NULL, 0);
		scan->in_range = true;
	}
	return true;
}

/* Return the next batch, or NULL at the end.  Its rows are not detoasted. */
const Batch *
log_scan_next(LogScan *scan)
{
	const Datum *values = scan->slot->tts_values;
	const bool *nulls = scan->slot->tts_isnull;
	Batch *batch = &scan->batch;

	CHECK_FOR_INTERRUPTS();
	if (!fetch_next(scan))
		return NULL;
	slot_getallattrs(scan->slot);
	batch->id = DatumGetInt64(values[COL_ID]);
	batch->first_id = DatumGetInt64(values[COL_FIRST_ID]);
	batch->changed_at = DatumGetInt64(values[COL_CHANGED_AT]);
	batch->marks = DatumGetInt32(values[COL_MARKS]);
	batch->needs = DatumGetInt32(values[COL_NEEDS]);
	batch->counts.inserts = DatumGetInt32(values[COL_INSERTS]);
	batch->counts.updates = DatumGetInt32(values[COL_UPDATES]);
	batch->counts.deletes = DatumGetInt32(values[COL_DELETES]);
	batch->counts.purges = DatumGetInt32(values[COL_PURGES]);
	batch->bytes = DatumGetInt32(values[COL_BYTES]);
	batch->ops = nulls[COL_OPS] ? (Datum) 0 : values[COL_OPS];
	batch->rows = nulls[COL_ROWS] ? (Datum) 0 : values[COL_ROWS];
	batch->commands = nulls[COL_COMMANDS] ? (Datum) 0 : values[COL_COMMANDS];
	return batch;
}

/* Give the scan's current batch other rows, as many as it had. */
void
log_replace_rows(LogScan *scan, Datum rows)
{
	int column = COL_ROWS + 1;
	bool is_null = false;
	HeapTuple tuple =
		heap_modify_tuple_by_cols(ExecFetchSlotHeapTuple(scan->slot, false, NULL),
								  RelationGetDescr(scan->table), 1, &column, &rows, &is_null);

	LockRelationOid(RelationGetRelid(scan->table), RowExclusiveLock);
	CatalogTupleUpdate(scan->table, &scan->slot->tts_tid, tuple);
}

void
log_scan_end(LogScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	index_endscan(scan->scan);
	index_close(scan->index, AccessShareLock);
	table_close(scan->table, AccessShareLock);
	pfree(scan);
}

/*
 * Delete the visible batches in the ranges, and return whether there were any.  Those that someone
 * else is deleting are left, and then *is_complete is false.
 */
bool
log_delete(const Log *log, List *ranges, Snapshot snapshot, bool *is_complete)
{
	Relation table = table_open(log->table, RowExclusiveLock);
	LogScan *scan = log_scan_begin(log, ranges, snapshot);
	bool has_deleted = false;

	*is_complete = true;
	while (fetch_next(scan))
	{
		CHECK_FOR_INTERRUPTS();
		if (relation_try_delete(table, &scan->slot->tts_tid))
			has_deleted = true;
		else
			*is_complete = false;
	}
	log_scan_end(scan);
	table_close(table, has_deleted ? NoLock : RowExclusiveLock);
	return has_deleted;
}
