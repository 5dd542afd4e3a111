/*
 * Inserting, updating and deleting rows through a writer.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_inherits.h"
#include "executor/nodeModifyTable.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/trigger.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/locks.h"
#include "util/relation.h"
#include "write/references.h"
#include "write/writer_state.h"

#define WAL_HANDOVER_BYTES ((XLogRecPtr) 2 * 1024 * 1024)

/*
 * Left to its timer, the WAL writer falls behind a bulk write, and we would write and sync the WAL
 * ourselves whenever its buffers are full.  Waking it has that done beside our work.
 */
static inline void
hand_over_wal(void)
{
	static XLogRecPtr handed_over = InvalidXLogRecPtr;

	if (XactLastRecEnd < handed_over + WAL_HANDOVER_BYTES)
		return;
	handed_over = XactLastRecEnd;
	XLogSetAsyncXactLSN(handed_over);
}

/* Prepare to write one row, and switch to its memory context.  Returns the previous context. */
static inline MemoryContext
begin_row(Writer *writer, CmdType command)
{
	if (!writer->has_begun[command])
		writer_begin_command(writer, command);
	hand_over_wal();
	ResetPerTupleExprContext(writer->estate);
	return MemoryContextSwitchTo(GetPerTupleMemoryContext(writer->estate));
}

/* Copy a row's given columns into a slot of the table's shape, whose other columns are set. */
void
writer_set_given_columns(const Writer *writer, TupleTableSlot *stored, TupleTableSlot *row)
{
	int count = writer->column_count;

	slot_getsomeattrs(row, count);
	if (writer->has_table_order)
	{
		memcpy(stored->tts_values, row->tts_values, sizeof(Datum) * count);
		memcpy(stored->tts_isnull, row->tts_isnull, sizeof(bool) * count);
	}
	else
	{
		for (int i = 0; i < count; i++)
		{
			stored->tts_values[writer->columns[i]] = row->tts_values[i];
			stored->tts_isnull[writer->columns[i]] = row->tts_isnull[i];
		}
	}
	ExecStoreVirtualTuple(stored);
}

/* Raise an error if a BEFORE trigger has changed any of Target.compared. */
static void
refuse_altered_row(const Writer *writer, TupleTableSlot *stored, TupleTableSlot *given)
{
	TupleTableSlot *row;

	if (writer->compared == NULL)
		return;
	row = MakeSingleTupleTableSlot(writer->compared->desc, &TTSOpsVirtual);
	for (int i = 0; i < writer->column_count; i++)
		row->tts_values[i] = slot_getattr(stored, writer->columns[i] + 1, &row->tts_isnull[i]);
	if (!row_key_equal(writer->compared, ExecStoreVirtualTuple(row), given))
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("a trigger changed a key or a tracked column of %s",
					   relation_name(RelationGetRelid(writer->table))),
				errdetail("The same row would then look like a change in every snapshot."),
				errhint("Compute the value in the source's query instead."));
	ExecDropSingleTupleTableSlot(row);
}

static void
complete_and_check(Writer *writer, TupleTableSlot *stored)
{
	const TupleConstr *constraints = writer->desc->constr;

	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(writer->info, writer->estate, stored, CMD_INSERT);
	if (constraints != NULL)
		ExecConstraints(writer->info, stored, writer->estate);
	if (writer->table->rd_rel->relispartition)
		(void) ExecPartitionCheck(writer->info, stored, writer->estate, true);
}

static inline void
note_references(const Writer *writer, TupleTableSlot *old_row, TupleTableSlot *new_row)
{
	if (writer->references != NIL)
		references_note(writer->references, writer->table, old_row, new_row);
}

static inline void
log_change(const Writer *writer, char op, TupleTableSlot *old_row, TupleTableSlot *new_row)
{
	foreach_int(source_id, writer->source_ids)
		capture_change(source_id, writer->table, op, old_row, new_row);
}

/* Store the inserted rows that wait to be written together. */
void
writer_flush(Writer *writer)
{
	MemoryContext previous;

	if (writer->group_rows == 0)
		return;
	previous = begin_row(writer, CMD_INSERT);

	/* An empty table has no free space to find, and looking would create its free space map. */
	if (!writer->has_flushed && RelationGetNumberOfBlocks(writer->table) == 0)
		writer->insert_options = TABLE_INSERT_SKIP_FSM;
	writer->has_flushed = true;
	table_multi_insert(writer->table, writer->group, writer->group_rows, GetCurrentCommandId(true),
					   writer->insert_options, NULL);
	for (int i = 0; i < writer->group_rows; i++)
	{
		TupleTableSlot *stored = writer->group[i];
		List *to_recheck = NIL;

		if (writer->info->ri_NumIndices > 0)
			to_recheck = ExecInsertIndexTuples(writer->info, stored, writer->estate, false, false,
											   NULL, NIL, false);
		if (writer->info->ri_TrigDesc != NULL || writer->transitions[CMD_INSERT] != NULL)
			ExecARInsertTriggers(writer->estate, writer->info, stored, to_recheck,
								 writer->transitions[CMD_INSERT]);
		note_references(writer, NULL, stored);
		log_change(writer, OP_INSERT, NULL, stored);
		ExecClearTuple(stored);
		ResetPerTupleExprContext(writer->estate);
	}
	writer->tally->inserted += writer->group_rows;
	writer->group_rows = 0;
	writer->group_bytes = 0;
	MemoryContextSwitchTo(previous);
}

static inline void
set_defaults(const Writer *writer, TupleTableSlot *stored)
{
	for (int i = 0; i < writer->desc->natts; i++)
	{
		if (writer->defaults[i] != NULL)
			stored->tts_values[i] =
				ExecEvalExpr(writer->defaults[i], GetPerTupleExprContext(writer->estate),
							 &stored->tts_isnull[i]);
	}
}

/* Run an insert's defaults, BEFORE triggers and constraints, and add it to the group. */
static void
insert_now(Writer *writer, TupleTableSlot *row)
{
	MemoryContext previous = begin_row(writer, CMD_INSERT);
	const TriggerDesc *triggers = writer->info->ri_TrigDesc;
	bool has_before_trigger = triggers != NULL && triggers->trig_insert_before_row;
	TupleTableSlot *stored = writer->group[writer->group_rows];

	if (stored == NULL)
	{
		MemoryContextSwitchTo(writer->estate->es_query_cxt);
		stored = writer->group[writer->group_rows] = ExecInitExtraTupleSlot(
			writer->estate, writer->desc, table_slot_callbacks(writer->table));
		MemoryContextSwitchTo(GetPerTupleMemoryContext(writer->estate));
	}
	ExecClearTuple(stored);
	memset(stored->tts_isnull, true, sizeof(bool) * writer->desc->natts);
	if (writer->has_defaults)
		set_defaults(writer, stored);
	writer_set_given_columns(writer, stored, row);
	stored->tts_tableOid = RelationGetRelid(writer->table);

	if (!has_before_trigger || ExecBRInsertTriggers(writer->estate, writer->info, stored))
	{
		if (has_before_trigger)
			refuse_altered_row(writer, stored, row);
		complete_and_check(writer, stored);
		writer->group_bytes += ExecFetchSlotHeapTuple(stored, true, NULL)->t_len;

		writer->group_rows++;

		/* A trigger may look for the rows that came before its own. */
		if (writer->group_rows == GROUP_ROWS || writer->group_bytes >= GROUP_BYTES ||
			has_before_trigger)
			writer_flush(writer);
	}
	MemoryContextSwitchTo(previous);
}

void
writer_insert(Writer *writer, TupleTableSlot *row)
{
	if (writer->pairing != NULL)
		pairing_hold_insert(writer->pairing, row);
	else if (writer->reorder != NULL)
		reorder_hold_insert(writer->reorder, row);
	else
		insert_now(writer, row);
}

static void
insert_row(TupleTableSlot *row, void *writer)
{
	writer_insert(writer, row);
}

/* Can what is stored differ from what is given? */
bool
writer_may_alter_rows(const Writer *writer)
{
	const TriggerDesc *triggers = writer->info->ri_TrigDesc;

	return triggers != NULL &&
		   (triggers->trig_insert_before_row || triggers->trig_update_before_row);
}

RowSink
writer_sink(Writer *writer)
{
	return (RowSink){insert_row, writer};
}

void
writer_fetch_old_row(Writer *writer, ItemPointer tid)
{
	if (!table_tuple_fetch_row_version(writer->table, tid, SnapshotAny, writer->old_row))
		elog(ERROR, "could not fetch a row of %s", RelationGetRelationName(writer->table));
}

static void
check_result(const Writer *writer, TM_Result result)
{
	if (result == TM_SelfModified)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("a trigger changed a row of %s that was about to be written",
					   relation_name(RelationGetRelid(writer->table))));
	if (result != TM_Ok)
		writer_refuse_concurrent_change(writer);
}

/*
 * BEFORE triggers lock their row, and would follow a concurrent update by rerunning a plan that
 * we do not have.  So lock it first.
 */
static void
lock_for_trigger(Writer *writer, ItemPointer tid)
{
	TM_FailureData failure;

	check_result(writer, table_tuple_lock(writer->table, tid, writer->estate->es_snapshot,
										  writer->old_row, GetCurrentCommandId(true),
										  LockTupleExclusive, LockWaitBlock, 0, &failure));
}

static void
finish_update(Writer *writer, ItemPointer tid, List *to_recheck)
{
	ExecARUpdateTriggers(writer->estate, writer->info, NULL, NULL, tid, NULL, writer->new_row,
						 to_recheck, writer->transitions[CMD_UPDATE], false);
	note_references(writer, writer->old_row, writer->new_row);
	log_change(writer, OP_UPDATE_NEW, writer->old_row, writer->new_row);
	writer->tally->updated++;
}

/*
 * Replace the writer's old_row by its new_row, which is complete and checked.  Unique values are
 * checked at once if deferring is NULL.  Call in a short-lived memory context.
 */
void
writer_store_update(Writer *writer, ItemPointer tid, UniqueChecker *deferring)
{
	TupleTableSlot *stored = writer->new_row;
	TU_UpdateIndexes indexes;
	TM_FailureData failure;
	LockTupleMode lock_mode;
	List *to_recheck = NIL;

	check_result(writer, table_tuple_update(writer->table, tid, stored, GetCurrentCommandId(true),
											writer->estate->es_snapshot, InvalidSnapshot, true,
											&failure, &lock_mode, &indexes));
	if (indexes != TU_None && deferring != NULL)
		to_recheck = unique_insert_deferred(deferring, stored, indexes);
	else if (indexes != TU_None && writer->info->ri_NumIndices > 0)
		to_recheck = ExecInsertIndexTuples(writer->info, stored, writer->estate, true, false, NULL,
										   NIL, indexes == TU_Summarizing);
	finish_update(writer, tid, to_recheck);
}

/*
 * The first half of an update that is stored as a delete and an insert.  The row is marked as
 * moved, so that whoever waits to lock it gets a serialization error and does not think it gone.
 */
void
writer_move_out(Writer *writer, ItemPointer tid)
{
	TM_FailureData failure;

	check_result(writer, table_tuple_delete(writer->table, tid, GetCurrentCommandId(true),
											writer->estate->es_snapshot, InvalidSnapshot, true,
											&failure, true));
}

/* The second half, which takes the same rows as writer_store_update(). */
void
writer_move_in(Writer *writer, ItemPointer tid)
{
	table_tuple_insert(writer->table, writer->new_row, GetCurrentCommandId(true), 0, NULL);
	finish_update(writer, tid,
				  ExecInsertIndexTuples(writer->info, writer->new_row, writer->estate, false, false,
										NULL, NIL, false));
}

/* Update the row at tid.  Columns that are not given keep their values. */
void
writer_update(Writer *writer, ItemPointer tid, TupleTableSlot *row)
{
	MemoryContext previous = begin_row(writer, CMD_UPDATE);
	const TriggerDesc *triggers = writer->info->ri_TrigDesc;
	bool has_before_trigger = triggers != NULL && triggers->trig_update_before_row;
	TupleTableSlot *stored = writer->new_row;

	if (has_before_trigger)
		lock_for_trigger(writer, tid);
	writer_fetch_old_row(writer, tid);
	slot_getallattrs(writer->old_row);
	ExecClearTuple(stored);
	memcpy(stored->tts_values, writer->old_row->tts_values, sizeof(Datum) * writer->desc->natts);
	memcpy(stored->tts_isnull, writer->old_row->tts_isnull, sizeof(bool) * writer->desc->natts);
	writer_set_given_columns(writer, stored, row);
	stored->tts_tableOid = RelationGetRelid(writer->table);

	if (!has_before_trigger || ExecBRUpdateTriggers(writer->estate, &writer->recheck, writer->info,
													tid, NULL, stored, NULL, NULL, true))
	{
		if (has_before_trigger)
			refuse_altered_row(writer, stored, row);
		complete_and_check(writer, stored);
		if (writer->reorder == NULL ||
			!reorder_hold_update(writer->reorder, tid, writer->old_row, stored))
			writer_store_update(writer, tid, NULL);
	}
	MemoryContextSwitchTo(previous);
}

static void
remove_row(Writer *writer, ItemPointer tid, char op, bool log_row)
{
	MemoryContext previous = begin_row(writer, CMD_DELETE);
	const TriggerDesc *triggers = writer->info->ri_TrigDesc;
	bool has_before_trigger = triggers != NULL && triggers->trig_delete_before_row;
	TM_FailureData failure;

	if (has_before_trigger)
		lock_for_trigger(writer, tid);
	if (!has_before_trigger || ExecBRDeleteTriggers(writer->estate, &writer->recheck, writer->info,
													tid, NULL, NULL, NULL, NULL, true))
	{
		check_result(writer, table_tuple_delete(writer->table, tid, GetCurrentCommandId(true),
												writer->estate->es_snapshot, InvalidSnapshot, true,
												&failure, false));
		ExecARDeleteTriggers(writer->estate, writer->info, tid, NULL,
							 writer->transitions[CMD_DELETE], false);
		if (writer->source_ids != NIL || writer->references != NIL)
		{
			writer_fetch_old_row(writer, tid);
			note_references(writer, writer->old_row, NULL);
			log_change(writer, op, log_row ? writer->old_row : NULL, NULL);
		}
		writer->tally->deleted++;
	}
	MemoryContextSwitchTo(previous);
}

void
writer_delete(Writer *writer, ItemPointer tid)
{
	if (writer->pairing != NULL)
		pairing_hold_delete(writer->pairing, tid);
	else
		remove_row(writer, tid, OP_DELETE, true);
}

/* Delete a row for dlt.purge.  Unlike other deletes, this does not stop the table's streams. */
void
writer_purge(Writer *writer, ItemPointer tid, bool log_row)
{
	remove_row(writer, tid, OP_PURGE, log_row);
}

static void
delete_own_rows(Writer *writer, Snapshot snapshot)
{
	TableScanDesc scan = table_beginscan(writer->table, snapshot, 0, NULL);
	TupleTableSlot *row = table_slot_create(writer->table, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		CHECK_FOR_INTERRUPTS();
		writer_delete(writer, &row->tts_tid);
	}
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
}

static void
log_reset_instead_of_rows(Writer *writer)
{
	foreach_int(source_id, writer->source_ids)
		capture_mark(source_id, MARK_RESET);
	writer->source_ids = NIL;
}

/*
 * Empty a table by deleting its rows, since TRUNCATE would block its readers.  Without log_rows the
 * change log gets one mark instead of the rows.
 */
void
table_delete_all(Oid relid, bool log_rows, Tally *tally)
{
	Writer *writer;
	bool is_partitioned;
	List *children;

	if (dry_run_spares(relid))
	{
		dry_run_note_emptied(relid);
		return;
	}
	writer = writer_open(relid, NIL, tally);
	is_partitioned = writer->table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
	children = is_partitioned ? find_inheritance_children(relid, NoLock) : NIL;
	if (children != NIL)
		locks_expect_writing(relid, list_length(children));
	if (!log_rows)
		log_reset_instead_of_rows(writer);
	if (!is_partitioned)
		delete_own_rows(writer, writer->estate->es_snapshot);
	foreach_oid(child, children)
	{
		Writer *partition = writer_open_partition(writer, child, CMD_DELETE);

		if (!log_rows)
			log_reset_instead_of_rows(partition);
		delete_own_rows(partition, writer->estate->es_snapshot);
		writer_close(partition);
	}
	writer_close(writer);
}
