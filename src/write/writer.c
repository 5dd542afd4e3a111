/*
 * Writing rows to a table.
 *
 * A writer is one SQL statement's worth of inserts, updates and deletes, without the statement.
 * Indexes, constraints, defaults and users' triggers all apply.  Our own triggers do not: changes
 * go straight to the table's log, so that no queue of trigger events grows with the input.
 *
 * A writer stores rows in its own table only.  On a partition it refuses rows that belong
 * elsewhere. On a partitioned table it stores none, and is the statement that its partitions'
 * writers are part of.
 *
 * Close writers in the reverse order of opening them.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "executor/nodeModifyTable.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/member.h"
#include "capture/trigger.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/slots.h"
#include "write/writer.h"

/* Inserts are written in groups of this many rows or bytes. */
#define GROUP_ROWS 1000
#define GROUP_BYTES (64 * 1024)

struct Writer
{
	Relation table;
	EState *estate;
	ResultRelInfo *info;
	EPQState recheck;
	Tally *tally;
	List *source_ids; /* whose logs are to be written */
	Writer *parent;	  /* whose statement this is part of, or NULL */

	int column_count;
	int *columns;		  /* for each column of a given row, the table's, counted from 0 */
	ExprState **defaults; /* for each column of the table; NULL if it is given or has none */
	bool has_defaults;
	TupleDesc desc;
	TupleTableSlot *old_row;
	TupleTableSlot *new_row;

	bool has_begun[CMD_DELETE + 1];
	TransitionCaptureState *transitions[CMD_DELETE + 1];

	TupleTableSlot *group[GROUP_ROWS];
	int group_rows;
	Size group_bytes;
};

/* The executor's list of triggers is a copy, so this is for this writer alone. */
static void
mute_our_triggers(ResultRelInfo *info)
{
	TriggerDesc *triggers = info->ri_TrigDesc;
	bool has_others = false;
	bool has_before_statement = false;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		if (trigger->tgfoid == internal_function("capture") ||
			trigger->tgfoid == internal_function("guard"))
			trigger->tgenabled = TRIGGER_DISABLED;
		else
		{
			has_others = true;
			has_before_statement |=
				TRIGGER_FOR_BEFORE(trigger->tgtype) && !TRIGGER_FOR_ROW(trigger->tgtype);
		}
	}

	/* A cascade into this table would otherwise take the guard to have fired already. */
	if (has_others && !has_before_statement)
		triggers->trig_update_before_statement = triggers->trig_delete_before_statement = false;
	if (!has_others)
		info->ri_TrigDesc = NULL;
}

static void
prepare_columns(Writer *writer, List *columns)
{
	writer->column_count = list_length(columns);
	writer->columns = palloc(sizeof(int) * writer->column_count);
	foreach_int(number, columns)
		writer->columns[foreach_current_index(number)] = number - 1;

	writer->defaults = palloc0(sizeof(ExprState *) * writer->desc->natts);
	for (int i = 0; i < writer->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(writer->desc, i);

		if (columns == NIL || column->attisdropped || column->attgenerated ||
			list_member_int(columns, i + 1))
			continue;
		writer->defaults[i] =
			ExecPrepareExpr((Expr *) build_column_default(writer->table, i + 1), writer->estate);
		writer->has_defaults |= writer->defaults[i] != NULL;
	}
}

static List *
add_source(List *source_ids, Oid relid)
{
	const Source *source = source_by_relid(relid);

	return source ? lappend_int(source_ids, source->id) : source_ids;
}

static List *
find_sources(const Writer *writer)
{
	Oid relid = RelationGetRelid(writer->table);
	List *source_ids = NIL;

	if (writer->parent != NULL)
		return add_source(list_copy(writer->parent->source_ids), relid);
	if (!writer->table->rd_rel->relispartition)
		return add_source(NIL, relid);
	foreach_oid(ancestor, member_ancestors(relid))
		source_ids = add_source(source_ids, ancestor);
	return source_ids;
}

static Writer *
open_table(Oid relid, List *columns, Tally *tally, Writer *parent)
{
	EState *estate = CreateExecutorState();
	MemoryContext previous = MemoryContextSwitchTo(estate->es_query_cxt);
	Writer *writer = palloc0(sizeof(Writer));
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	Bitmapset *updated = NULL;

	writer->estate = estate;
	writer->table = table_open(relid, RowExclusiveLock);
	writer->tally = tally ? tally : palloc0(sizeof(Tally));
	writer->parent = parent;
	writer->source_ids = find_sources(writer);

	rte->rtekind = RTE_RELATION;
	rte->relid = relid;
	rte->relkind = writer->table->rd_rel->relkind;
	rte->rellockmode = RowExclusiveLock;
	foreach_int(number, columns)
		updated = bms_add_member(updated, number - FirstLowInvalidHeapAttributeNumber);
	estate_set_table(estate, rte, updated);
	estate->es_snapshot = snapshot_register_current();
	estate->es_output_cid = GetCurrentCommandId(true);
	writer->info = makeNode(ResultRelInfo);
	ExecInitResultRelation(estate, writer->info, 1);
	if (parent != NULL)
	{
		/* Transition tables need this map, which would otherwise be made in a row's memory. */
		writer->info->ri_RootResultRelInfo = parent->info;
		(void) ExecGetChildToRootMap(writer->info);
	}
	if (rte->relkind != RELKIND_PARTITIONED_TABLE)
		ExecOpenIndices(writer->info, false);
	mute_our_triggers(writer->info);
	if (writer->info->ri_TrigDesc != NULL)
	{
		EvalPlanQualInit(&writer->recheck, estate, NULL, NIL, -1, NIL);
		AfterTriggerBeginQuery();
	}

	writer->desc = CreateTupleDescCopyConstr(RelationGetDescr(writer->table));
	writer->old_row =
		ExecInitExtraTupleSlot(estate, writer->desc, table_slot_callbacks(writer->table));
	writer->new_row =
		ExecInitExtraTupleSlot(estate, writer->desc, table_slot_callbacks(writer->table));
	prepare_columns(writer, columns);
	MemoryContextSwitchTo(previous);
	return writer;
}

/*
 * Rows passed to the writer start with the listed columns, in that order and of exactly their
 * types.  The tally may be NULL.
 */
Writer *
writer_open(Oid relid, List *columns, Tally *tally)
{
	return open_table(relid, columns, tally, NULL);
}

/* Statement triggers fire for each kind of change that is made. */
static void
begin_command(Writer *writer, CmdType command)
{
	MemoryContext previous = MemoryContextSwitchTo(writer->estate->es_query_cxt);

	writer->has_begun[command] = true;
	if (writer->table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		CheckCmdReplicaIdentity(writer->table, command);
	writer->transitions[command] = MakeTransitionCaptureState(
		writer->info->ri_TrigDesc, RelationGetRelid(writer->table), command);
	if (command == CMD_INSERT)
		ExecBSInsertTriggers(writer->estate, writer->info);
	else if (command == CMD_UPDATE)
		ExecBSUpdateTriggers(writer->estate, writer->info);
	else
		ExecBSDeleteTriggers(writer->estate, writer->info);
	MemoryContextSwitchTo(previous);
}

static void
refuse_concurrent_change(const Writer *writer)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not serialize access to %s due to a concurrent change",
				   relation_name(RelationGetRelid(writer->table))),
			errhint("Run the transaction again."));
}

/*
 * A writer for one kind of change to a partition.  It takes the same rows as the partitioned
 * table's writer, and shares its tally.  Open one at a time.
 */
Writer *
writer_open_partition(Writer *parent, Oid relid, CmdType command)
{
	List *columns = NIL;
	Writer *writer;

	/* DETACH CONCURRENTLY does not wait for a transaction that has only an old snapshot. */
	LockRelationOid(relid, RowExclusiveLock);
	if (!get_rel_relispartition(relid) ||
		get_partition_parent(relid, true) != RelationGetRelid(parent->table))
		refuse_concurrent_change(parent);
	if (get_rel_relkind(relid) != RELKIND_RELATION)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot write partition %s, which is not a plain table", relation_name(relid)),
			errhint("Detach it."));

	for (int i = 0; i < parent->column_count; i++)
		columns = lappend_int(
			columns,
			get_attnum(relid, NameStr(TupleDescAttr(parent->desc, parent->columns[i])->attname)));

	/* Transition tables belong to the innermost open writer, so this comes first. */
	if (!parent->has_begun[command])
		begin_command(parent, command);
	writer = open_table(relid, columns, parent->tally, parent);
	CheckCmdReplicaIdentity(writer->table, command);
	writer->has_begun[command] = true;
	writer->transitions[command] = parent->transitions[command];
	list_free(columns);
	return writer;
}

/* The caller has the table locked exclusively, and rebuilds its indexes afterwards. */
void
writer_skip_indexes(Writer *writer)
{
	ExecCloseIndices(writer->info);
	writer->info->ri_NumIndices = 0;
}

/* Returns the context to switch back to. */
static inline MemoryContext
begin_row(Writer *writer, CmdType command)
{
	if (!writer->has_begun[command])
		begin_command(writer, command);
	ResetPerTupleExprContext(writer->estate);
	return MemoryContextSwitchTo(GetPerTupleMemoryContext(writer->estate));
}

static void
set_given_columns(const Writer *writer, TupleTableSlot *stored, TupleTableSlot *row)
{
	slot_getsomeattrs(row, writer->column_count);
	for (int i = 0; i < writer->column_count; i++)
	{
		stored->tts_values[writer->columns[i]] = row->tts_values[i];
		stored->tts_isnull[writer->columns[i]] = row->tts_isnull[i];
	}
	ExecStoreVirtualTuple(stored);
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
log_change(const Writer *writer, char op, TupleTableSlot *old_row, TupleTableSlot *new_row)
{
	foreach_int(source_id, writer->source_ids)
		capture_change(source_id, writer->table, op, old_row, new_row);
}

static void
write_group(Writer *writer)
{
	MemoryContext previous;

	if (writer->group_rows == 0)
		return;
	previous = begin_row(writer, CMD_INSERT);
	table_multi_insert(writer->table, writer->group, writer->group_rows, GetCurrentCommandId(true),
					   0, NULL);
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
		log_change(writer, OP_INSERT, NULL, stored);
		ExecClearTuple(stored);
		ResetPerTupleExprContext(writer->estate);
	}
	writer->tally->inserted += writer->group_rows;
	writer->group_rows = 0;
	writer->group_bytes = 0;
	MemoryContextSwitchTo(previous);
}

void
writer_insert(Writer *writer, TupleTableSlot *row)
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
	for (int i = 0; writer->has_defaults && i < writer->desc->natts; i++)
	{
		if (writer->defaults[i] != NULL)
			stored->tts_values[i] =
				ExecEvalExpr(writer->defaults[i], GetPerTupleExprContext(writer->estate),
							 &stored->tts_isnull[i]);
	}
	set_given_columns(writer, stored, row);
	stored->tts_tableOid = RelationGetRelid(writer->table);

	if (!has_before_trigger || ExecBRInsertTriggers(writer->estate, writer->info, stored))
	{
		complete_and_check(writer, stored);
		writer->group_bytes += ExecFetchSlotHeapTuple(stored, true, NULL)->t_len;

		/* A trigger may look for the rows that came before its own. */
		if (++writer->group_rows == GROUP_ROWS || writer->group_bytes >= GROUP_BYTES ||
			has_before_trigger)
			write_group(writer);
	}
	MemoryContextSwitchTo(previous);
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

static void
fetch_old_row(Writer *writer, ItemPointer tid)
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
		refuse_concurrent_change(writer);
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

/* Columns that are not given keep their values. */
void
writer_update(Writer *writer, ItemPointer tid, TupleTableSlot *row)
{
	MemoryContext previous = begin_row(writer, CMD_UPDATE);
	const TriggerDesc *triggers = writer->info->ri_TrigDesc;
	bool has_before_trigger = triggers != NULL && triggers->trig_update_before_row;
	TupleTableSlot *stored = writer->new_row;
	TU_UpdateIndexes indexes;
	TM_FailureData failure;
	LockTupleMode lock_mode;
	List *to_recheck = NIL;

	if (has_before_trigger)
		lock_for_trigger(writer, tid);
	fetch_old_row(writer, tid);
	slot_getallattrs(writer->old_row);
	ExecClearTuple(stored);
	memcpy(stored->tts_values, writer->old_row->tts_values, sizeof(Datum) * writer->desc->natts);
	memcpy(stored->tts_isnull, writer->old_row->tts_isnull, sizeof(bool) * writer->desc->natts);
	set_given_columns(writer, stored, row);
	stored->tts_tableOid = RelationGetRelid(writer->table);

	if (!has_before_trigger || ExecBRUpdateTriggers(writer->estate, &writer->recheck, writer->info,
													tid, NULL, stored, NULL, NULL, true))
	{
		complete_and_check(writer, stored);
		check_result(writer,
					 table_tuple_update(writer->table, tid, stored, GetCurrentCommandId(true),
										writer->estate->es_snapshot, InvalidSnapshot, true,
										&failure, &lock_mode, &indexes));
		if (indexes != TU_None && writer->info->ri_NumIndices > 0)
			to_recheck = ExecInsertIndexTuples(writer->info, stored, writer->estate, true, false,
											   NULL, NIL, indexes == TU_Summarizing);
		ExecARUpdateTriggers(writer->estate, writer->info, NULL, NULL, tid, NULL, stored,
							 to_recheck, writer->transitions[CMD_UPDATE], false);
		log_change(writer, OP_UPDATE_NEW, writer->old_row, stored);
		writer->tally->updated++;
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
		if (writer->source_ids != NIL)
		{
			fetch_old_row(writer, tid);
			log_change(writer, op, log_row ? writer->old_row : NULL, NULL);
		}
		writer->tally->deleted++;
	}
	MemoryContextSwitchTo(previous);
}

void
writer_delete(Writer *writer, ItemPointer tid)
{
	remove_row(writer, tid, OP_DELETE, true);
}

/* A delete that does not stop the table's streams. */
void
writer_purge(Writer *writer, ItemPointer tid, bool log_row)
{
	remove_row(writer, tid, OP_PURGE, log_row);
}

static void
end_statement(Writer *writer)
{
	if (writer->has_begun[CMD_DELETE])
		ExecASDeleteTriggers(writer->estate, writer->info, writer->transitions[CMD_DELETE]);
	if (writer->has_begun[CMD_UPDATE])
		ExecASUpdateTriggers(writer->estate, writer->info, writer->transitions[CMD_UPDATE]);
	if (writer->has_begun[CMD_INSERT])
		ExecASInsertTriggers(writer->estate, writer->info, writer->transitions[CMD_INSERT]);
}

void
writer_close(Writer *writer)
{
	EState *estate = writer->estate;

	write_group(writer);
	if (writer->info->ri_TrigDesc != NULL)
	{
		if (writer->parent == NULL)
			end_statement(writer);
		AfterTriggerEndQuery(estate);
		EvalPlanQualEnd(&writer->recheck);
	}
	ExecResetTupleTable(estate->es_tupleTable, false);
	ExecCloseResultRelations(estate);
	ExecCloseRangeTableRelations(estate);
	UnregisterSnapshot(estate->es_snapshot);
	table_close(writer->table, NoLock);
	FreeExecutorState(estate);
	CommandCounterIncrement();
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
 * Empty a table without blocking its readers, as TRUNCATE would.  Without log_rows the log gets
 * one mark instead.
 */
void
table_delete_all(Oid relid, bool log_rows, Tally *tally)
{
	Writer *writer = writer_open(relid, NIL, tally);
	bool is_partitioned = writer->table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
	List *children = is_partitioned ? find_inheritance_children(relid, NoLock) : NIL;

	if (children != NIL)
		slots_expect_writing(relid, list_length(children));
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
