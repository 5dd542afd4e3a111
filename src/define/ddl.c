/*
 * The event triggers, which keep capture and the catalog in step with users' DDL.
 *
 * They run as whoever gave the command, and during a restore too; see capture/follow.c.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_trigger.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/follow.h"
#include "capture/hypertable.h"
#include "capture/member.h"
#include "catalog/provenance.h"
#include "define/alter.h"
#include "define/alter_command.h"
#include "define/dropped.h"
#include "define/guard.h"
#include "define/partitions.h"
#include "define/servers.h"
#include "ivm/step/state.h"
#include "shmem/wake.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"

PG_FUNCTION_INFO_V1(dlt_follow_ddl);

/* Refuse a command on a dataset.  This does nothing if the dataset is NULL. */
static void
refuse(const Dataset *dataset, const char *what)
{
	if (dataset != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot %s dataset %s", what, dataset->name),
				errhint("Change a dataset by defining it again."));
}

/*
 * A table may have gained a parent.  Refuse that if a dataset is involved, since a write through a
 * parent or to a child would get past the guard and the flows.  Only a partitioned streaming table
 * may gain partitions.
 */
static void
follow_new_parent(Oid relid)
{
	List *ancestors = member_ancestors(relid);

	/* The list includes the table itself. */
	if (list_length(ancestors) == 1)
	{
		follow_membership(relid);
		return;
	}
	foreach_oid(ancestor, ancestors)
	{
		const Dataset *dataset = dataset_by_relid(ancestor);

		if (dataset != NULL && ancestor != relid && dataset->kind == DATASET_APPEND &&
			get_rel_relkind(ancestor) == RELKIND_PARTITIONED_TABLE)
		{
			partitions_admit(dataset, relid);
			if (!relation_is_empty(relid))
				provenance_note_user(dataset->id);
		}
		else
			refuse(dataset, "use inheritance or partitioning with");
	}
	follow_membership(relid);
}

static void
after_create(void)
{
	foreach_ptr(List, row,
				query_fetch_text("SELECT objid::text FROM pg_event_trigger_ddl_commands()"
								 " WHERE object_type IN ('table', 'foreign table')"))
		follow_new_parent(atooid(linitial(row)));
}

static void
after_subcommand(Oid relid, const Dataset *dataset, const AlterTableCmd *command, bool is_only)
{
	if (command->subtype == AT_SetExpression)
	{
		foreach_oid(member, member_list(relid))
			follow_rewrite(member, true);
	}

	switch (command->subtype)
	{
		case AT_AddColumn:
			if (dataset != NULL && dataset->kind != DATASET_APPEND)
				refuse(dataset, "add a column to");
			follow_altered_columns(relid);
			break;
		case AT_DropColumn:
		case AT_AlterColumnType:
			follow_altered_columns(relid);
			break;
		case AT_SetUnLogged:
			foreach_oid(ancestor, member_ancestors(relid))
				refuse(dataset_by_relid(ancestor), "switch off logging for");
			break;
		case AT_AddOf:
			refuse(dataset, "make a typed table of");
			break;
		case AT_AddInherit:
			follow_new_parent(relid);
			break;
		case AT_AttachPartition:
			follow_new_parent(
				RangeVarGetRelid(castNode(PartitionCmd, command->def)->name, NoLock, false));
			break;
		case AT_DropInherit:
			follow_membership(relid);
			break;
		case AT_DetachPartition:
		case AT_DetachPartitionFinalize:
			follow_membership(
				RangeVarGetRelid(castNode(PartitionCmd, command->def)->name, NoLock, false));
			break;
		case AT_ChangeOwner:
			if (dataset == NULL)
				break;
			states_follow_dataset(dataset);
			partitions_follow_owner(dataset);
			break;
		case AT_ReplicaIdentity:
			if (dataset != NULL && !is_only)
				partitions_follow_identity(dataset);
			break;
		case AT_EnableTrig:
		case AT_EnableReplicaTrig:
		case AT_EnableTrigAll:
		case AT_EnableTrigUser:
		case AT_DisableTrig:
		case AT_DisableTrigAll:
		case AT_DisableTrigUser:
			follow_altered_triggers(relid);
			guard_keep_triggers_enabled(relid);
			break;
		default:
			break;
	}
}

static void
after_alter(const AlterTableStmt *statement)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);

	alter_after(statement);
	if (statement->objtype == OBJECT_TYPE)
		follow_altered_columns(InvalidOid);
	else if (OidIsValid(relid))
	{
		foreach_node(AlterTableCmd, command, statement->cmds)
			after_subcommand(relid, dataset_by_relid(relid), command, !statement->relation->inh);
	}
}

/* A dropped trigger is known only by its name, so no other may have a name like ours. */
static void
refuse_reserved_trigger(const char *name)
{
	if (trigger_name_to_source(name) != 0 || strcmp(name, GUARD_TRIGGER) == 0)
		ereport(ERROR, errcode(ERRCODE_RESERVED_NAME),
				errmsg("trigger name \"%s\" is reserved for dlt", name));
}

/* Refuse our reserved names, except in a restore, where a superuser creates our triggers. */
static void
after_create_trigger(const CreateTrigStmt *statement)
{
	if (!superuser() || list_length(statement->funcname) != 2 ||
		strcmp(strVal(linitial(statement->funcname)), INTERNAL_SCHEMA) != 0)
		refuse_reserved_trigger(statement->trigname);
}

/* The dataset that the command has renamed or moved, or NULL. */
static Dataset *
altered_dataset(void)
{
	List *rows = query_fetch_text("SELECT objid::text FROM pg_event_trigger_ddl_commands()"
								  " WHERE object_type = 'table'");

	return rows == NIL ? NULL : dataset_by_relid(atooid(linitial(linitial(rows))));
}

static void
after_set_schema(void)
{
	const Dataset *dataset = altered_dataset();

	if (dataset != NULL)
		partitions_follow_schema(dataset);
}

static void
after_rename(const RenameStmt *statement)
{
	const Dataset *dataset;
	Oid relid;

	switch (statement->renameType)
	{
		case OBJECT_TABLE:
			dataset = altered_dataset();
			if (dataset != NULL)
				partitions_follow_name(dataset, statement->relation->relname);
			break;
		case OBJECT_TRIGGER:
			refuse_reserved_trigger(statement->subname);
			refuse_reserved_trigger(statement->newname);
			break;
		case OBJECT_FOREIGN_SERVER:
			servers_follow_rename(strVal(statement->object));
			break;
		case OBJECT_ATTRIBUTE:
			follow_renamed_column(InvalidOid, statement->subname, statement->newname);
			break;
		case OBJECT_COLUMN:
			relid = RangeVarGetRelid(statement->relation, NoLock, true);
			if (!OidIsValid(relid))
				break;
			if ((dataset = dataset_by_relid(relid)) != NULL)
				ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot rename a column of dataset %s", dataset->name),
						errhint("Use dlt.rename_column."));
			follow_renamed_column(relid, statement->subname, statement->newname);
			break;
		default:
			break;
	}
}

static void
after_command(Node *command)
{
	if (IsA(command, AlterTableStmt))
		after_alter((AlterTableStmt *) command);
	else if (IsA(command, RenameStmt))
		after_rename((RenameStmt *) command);
	else if (IsA(command, AlterObjectSchemaStmt))
		after_set_schema();
	else if (IsA(command, CreateExtensionStmt))
		hypertable_allow_new_chunks();
	else if (IsA(command, CreateTrigStmt))
		after_create_trigger((CreateTrigStmt *) command);
	else if (IsA(command, CreateSchemaStmt) ||
			 ((IsA(command, CreateStmt) || IsA(command, CreateForeignTableStmt)) &&
			  ((CreateStmt *) command)->inhRelations != NIL))
		after_create();
}

static void
before_drop_table(const DropStmt *statement)
{
	List *datasets = NIL;
	bool names_partition = false;

	foreach_ptr(List, name, statement->objects)
	{
		Oid relid = RangeVarGetRelid(makeRangeVarFromNameList(name), NoLock, true);

		names_partition |= get_rel_relispartition(relid);

		/* The command has yet to check rights, and a stranger must lock nothing. */
		if (!OidIsValid(relid) || !relation_is_owned(relid))
			continue;
		follow_before_drop(relid);
		if (dataset_by_relid(relid) == NULL)
			continue;
		dropped_announce(dataset_by_relid(relid), true);
		datasets = lappend_oid(datasets, relid);
	}

	/* The command would fail if a partition that it names were gone. */
	if (names_partition)
		return;
	foreach_oid(relid, datasets)
		partitions_before_drop(relid);
}

static void
before_drop_schema(const DropStmt *statement)
{
	if (statement->behavior != DROP_CASCADE)
		return;
	foreach_ptr(Dataset, dataset, dataset_all())
	{
		char *schema = get_namespace_name(get_rel_namespace(dataset->relid));

		if (schema == NULL || !list_member(statement->objects, makeString(schema)))
			continue;
		dropped_announce(dataset, false);
		if (relation_is_owned(dataset->relid))
			partitions_before_drop(dataset->relid);
	}
}

static void
before_command(Node *command)
{
	if (IsA(command, DropStmt))
		before_drop_table((DropStmt *) command);
	else if (IsA(command, AlterTableStmt) && !ddl_is_ours())
		alter_before((AlterTableStmt *) command);
}

static void
before_rewrite(void)
{
	int reason = DatumGetInt32(OidFunctionCall0(F_PG_EVENT_TRIGGER_TABLE_REWRITE_REASON));
	Oid relid = DatumGetObjectId(OidFunctionCall0(F_PG_EVENT_TRIGGER_TABLE_REWRITE_OID));

	/* A crash can empty a table while it is unlogged. */
	follow_rewrite(relid, (reason & AT_REWRITE_ALTER_PERSISTENCE) ||
							  ((reason & AT_REWRITE_COLUMN_REWRITE) && !alter_is_under_way(relid)));
}

Datum
dlt_follow_ddl(PG_FUNCTION_ARGS)
{
	EventTriggerData *data = (EventTriggerData *) fcinfo->context;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is only for the event triggers of dlt"));
	if (IsBinaryUpgrade || extension_is_changing())
		PG_RETURN_VOID();

	PushActiveSnapshot(GetTransactionSnapshot());
	if (strcmp(data->event, "sql_drop") == 0)
		dropped_follow();
	else if (strcmp(data->event, "table_rewrite") == 0)
		before_rewrite();
	else if (data->tag == CMDTAG_DROP_SCHEMA)
		before_drop_schema(castNode(DropStmt, data->parsetree));
	else if (strcmp(data->event, "ddl_command_start") == 0)
		before_command(data->parsetree);
	else if (data->tag == CMDTAG_CREATE_VIEW || data->tag == CMDTAG_CREATE_FUNCTION)
		wake_for_definitions(); /* it may replace what a continuous pipeline reads */
	else if (!ddl_is_ours())
		after_command(data->parsetree);
	PopActiveSnapshot();
	PG_RETURN_VOID();
}
