/*
 * Opening and closing writers.  rows.c does their writing.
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
#include "catalog/pg_trigger.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/member.h"
#include "catalog/dataset.h"
#include "catalog/source.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "write/references.h"
#include "write/writer_state.h"

bool
writer_trigger_fires(const Trigger *trigger)
{
	bool is_replica = SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA;

	return trigger->tgenabled == TRIGGER_FIRES_ALWAYS ||
		   trigger->tgenabled == (is_replica ? TRIGGER_FIRES_ON_REPLICA : TRIGGER_FIRES_ON_ORIGIN);
}

static bool
is_written_only_by_flows(Oid relid)
{
	const Dataset *dataset = dataset_by_relid(relid);

	return dataset != NULL && dataset->kind != DATASET_APPEND;
}

/*
 * The server refuses to defer a trigger out of a restricted operation, so ours fire at the end of
 * the statement.  And a foreign key must not alter the rows of a view or a keyed table, which are
 * what their flows give, so it only checks them.
 */
static void
adapt_constraint_trigger(Trigger *trigger)
{
	trigger->tgdeferrable = trigger->tginitdeferred = false;
	if (RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK &&
		is_written_only_by_flows(trigger->tgconstrrelid))
		trigger->tgfoid =
			TRIGGER_FOR_DELETE(trigger->tgtype) ? F_RI_FKEY_NOACTION_DEL : F_RI_FKEY_NOACTION_UPD;
}

/*
 * Disable our own triggers, and adapt those of constraints.  The executor's list of triggers is a
 * copy, so this affects only this writer.
 */
static void
adapt_triggers(ResultRelInfo *info)
{
	TriggerDesc *triggers = info->ri_TrigDesc;
	bool has_others = false;
	bool has_before_statement = false;

	if (triggers == NULL)
		return;
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		if (trigger->tgfoid == internal_function("capture") ||
			trigger->tgfoid == internal_function("guard"))
			trigger->tgenabled = TRIGGER_DISABLED;
		else
		{
			adapt_constraint_trigger(trigger);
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
	writer->has_table_order = true;
	foreach_int(number, columns)
	{
		writer->columns[foreach_current_index(number)] = number - 1;
		writer->has_table_order &= number - 1 == foreach_current_index(number);
	}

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

/* Return the ids of the sources whose logs get this table's changes: its own and its ancestors'. */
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

/* Set up the executor state that ModifyTable would have for this table. */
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
	adapt_triggers(writer->info);
	writer->references =
		references_take_over(writer->info, parent ? RelationGetRelid(parent->table) : relid);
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
 * Open a writer.  Rows passed to it start with the listed columns, in that order and of exactly
 * their types.  The tally may be NULL.
 */
Writer *
writer_open(Oid relid, List *columns, Tally *tally)
{
	return open_table(relid, columns, tally, NULL);
}

/*
 * A writer for changes that the caller has matched by the target's key, at most one for each stored
 * row.  They may come in any order, and some may wait until the writer is closed.
 */
Writer *
writer_open_target(const Target *target, Tally *tally)
{
	Writer *writer = writer_open(target->relid, target->columns, tally);
	MemoryContext previous = MemoryContextSwitchTo(writer->estate->es_query_cxt);

	writer->compared = target->compared;
	writer->pairing = pairing_begin(writer, target);
	if (writer->pairing != NULL || !target_updates_are_safe(target))
		writer->reorder = reorder_begin(writer, target);
	MemoryContextSwitchTo(previous);
	return writer;
}

/* Fire the BEFORE STATEMENT triggers of a command.  Call before the first change of each kind. */
void
writer_begin_command(Writer *writer, CmdType command)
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

void
writer_refuse_concurrent_change(const Writer *writer)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not serialize access to %s due to a concurrent change",
				   relation_name(RelationGetRelid(writer->table))),
			errhint("Run the transaction again."));
}

/*
 * Map the parent's given columns to a partition's.  Most partitions have their parent's layout, so
 * most columns need no search of the catalog.
 */
static List *
columns_in_partition(const Writer *parent, Oid relid)
{
	Relation partition = table_open(relid, NoLock);
	TupleDesc desc = RelationGetDescr(partition);
	List *columns = NIL;

	for (int i = 0; i < parent->column_count; i++)
	{
		int index = parent->columns[i];
		const char *name = NameStr(TupleDescAttr(parent->desc, index)->attname);

		if (index < desc->natts && strcmp(name, NameStr(TupleDescAttr(desc, index)->attname)) == 0)
			columns = lappend_int(columns, index + 1);
		else
			columns = lappend_int(columns, get_attnum(relid, name));
	}
	table_close(partition, NoLock);
	return columns;
}

/*
 * A writer for one kind of change to a partition.  It takes the same rows as the partitioned
 * table's writer, and shares its tally.  Open one at a time.
 */
Writer *
writer_open_partition(Writer *parent, Oid relid, CmdType command)
{
	List *columns;
	Writer *writer;

	/* DETACH CONCURRENTLY does not wait for a transaction that has only an old snapshot. */
	LockRelationOid(relid, RowExclusiveLock);
	if (!get_rel_relispartition(relid) ||
		get_partition_parent(relid, true) != RelationGetRelid(parent->table))
		writer_refuse_concurrent_change(parent);
	if (get_rel_relkind(relid) != RELKIND_RELATION)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot write partition %s, which is not a plain table", relation_name(relid)),
			errhint("Detach it."));

	columns = columns_in_partition(parent, relid);

	/* Transition tables belong to the innermost open writer, so this comes first. */
	if (!parent->has_begun[command])
		writer_begin_command(parent, command);
	writer = open_table(relid, columns, parent->tally, parent);
	CheckCmdReplicaIdentity(writer->table, command);
	writer->has_begun[command] = true;
	writer->transitions[command] = parent->transitions[command];
	list_free(columns);
	return writer;
}

/* Stop maintaining indexes.  The caller has an exclusive lock, and rebuilds them afterwards. */
void
writer_skip_indexes(Writer *writer)
{
	ExecCloseIndices(writer->info);
	writer->info->ri_NumIndices = 0;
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

/* Drop the changes that wait.  The table meets its constraints without them. */
void
writer_forget_waiting(Writer *writer)
{
	if (writer->pairing != NULL)
		pairing_forget(writer->pairing);
	if (writer->reorder != NULL)
		reorder_forget(writer->reorder);
}

/* Drain the pairing and reorder stages.  Each is unhooked first, so that its output bypasses it. */
static void
write_waiting(Writer *writer)
{
	MemoryContext previous = MemoryContextSwitchTo(writer->estate->es_query_cxt);
	Pairing *pairing = writer->pairing;
	Reorder *reorder = writer->reorder;

	writer->pairing = NULL;
	if (pairing != NULL)
		pairing_end(pairing);
	writer->reorder = NULL;
	if (reorder != NULL)
		reorder_end(reorder);
	MemoryContextSwitchTo(previous);
}

void
writer_close(Writer *writer)
{
	EState *estate = writer->estate;

	write_waiting(writer);
	writer_flush(writer);
	if (writer->info->ri_TrigDesc != NULL)
	{
		if (writer->parent == NULL)
			end_statement(writer);
		AfterTriggerEndQuery(estate);
		cascades_end(writer->cascades);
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
