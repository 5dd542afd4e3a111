/*
 * The event trigger for users' commands that bear on rights.
 *
 * Logs, state, quarantine, events and sinks hold copies of users' rows, and a partition can be read
 * past its parent.  A member of pg_read_all_data needs no grant for any of them, so only row
 * security keeps it from the rows that a policy hides.  With no policy of their own, such tables
 * show nothing to anyone but their owner.
 *
 * Row security also stops pg_dump, unless its role has BYPASSRLS.  So our tables get it only when
 * the first table of the database does, from which time a dump needs that anyway.  They keep it,
 * since their rows can outlast both the policy and its table.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "pipeline/membership.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/protect.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/system.h"
#include "write/partition.h"

PG_FUNCTION_INFO_V1(dlt_follow_rights);

static void
hide_all_copies(void)
{
	if (!protect_begin_hiding())
		return;
	foreach_ptr(FormData_pg_depend, form,
				system_dependencies_on(NamespaceRelationId, internal_schema()))
	{
		if (form->classid == RelationRelationId && get_rel_relkind(form->objid) == RELKIND_RELATION)
			protect_set_row_security(form->objid, (RowSecurity){.is_enabled = true});
	}
	foreach_ptr(Dataset, dataset, dataset_all())
	{
		if (dataset->kind == DATASET_SINK)
			protect_set_row_security(dataset->relid, (RowSecurity){.is_enabled = true});
	}
}

static bool
has_subcommand(const AlterTableStmt *statement, AlterTableType type)
{
	foreach_node(AlterTableCmd, command, statement->cmds)
	{
		if (command->subtype == type)
			return true;
	}
	return false;
}

/*
 * Hiding may have to wait for a refresh, so it is done before the command locks the user's table.
 * The name could mean another table by the time that it has, so it is seen to afterwards too.
 */
static void
follow_alter_table(const AlterTableStmt *statement, bool is_done)
{
	bool enables = has_subcommand(statement, AT_EnableRowSecurity);
	bool disables = has_subcommand(statement, AT_DisableRowSecurity);
	Oid relid;

	if (!enables && !disables && !has_subcommand(statement, AT_ForceRowSecurity) &&
		!has_subcommand(statement, AT_NoForceRowSecurity))
		return;
	relid = RangeVarGetRelid(statement->relation, NoLock, true);
	if (!OidIsValid(relid) || (!is_done && !relation_is_owned(relid)))
		return;
	if (enables && get_rel_persistence(relid) != RELPERSISTENCE_TEMP)
		hide_all_copies();
	if (is_done && (disables || protect_get_row_security(relid).is_enabled) &&
		dataset_by_relid(relid) != NULL)
	{
		foreach_oid(partition, find_inheritance_children(relid, NoLock))
			partition_copy_row_security(relid, partition);
	}
}

static bool
names_internal_object(const GrantStmt *statement)
{
	foreach_ptr(Node, object, statement->objects)
	{
		Oid schema = InvalidOid;

		if (statement->targtype == ACL_TARGET_ALL_IN_SCHEMA || statement->objtype == OBJECT_SCHEMA)
			schema = get_namespace_oid(strVal(object), true);
		else if (IsA(object, RangeVar))
			schema = get_rel_namespace(RangeVarGetRelid((RangeVar *) object, NoLock, true));
		if (schema == internal_schema())
			return true;
	}
	return false;
}

/* A right such as TRIGGER, or UPDATE of a sequence, gets past both row security and the guard. */
static void
follow_grant(const GrantStmt *statement)
{
	SavedRole saved;
	bool was_granted;

	if (!statement->is_grant || !names_internal_object(statement))
		return;
	role_enter_internal(&saved);
	was_granted = query_fetch_text("SELECT 'revoked' WHERE " INTERNAL_SCHEMA
								   ".revoke_grants('{" INTERNAL_SCHEMA "}')") != NIL;
	role_leave(&saved);
	if (was_granted)
		ereport(WARNING, errcode(ERRCODE_WARNING_PRIVILEGE_NOT_GRANTED),
				errmsg("no privileges were granted in schema %s", INTERNAL_SCHEMA),
				errdetail("It holds the rows and definitions of all roles."),
				errhint("The views in schema dlt show each role what concerns it."));
}

/* A restore creates our relations, and the database's default privileges would apply to them. */
static void
follow_create(const RangeVar *name)
{
	if (string_equal(name->schemaname, INTERNAL_SCHEMA))
		relation_revoke_grants(RangeVarGetRelid(name, NoLock, false));
}

/* A dataset that was not put in a pipeline by name is in that of its schema. */
static void
follow_set_schema(const AlterObjectSchemaStmt *statement)
{
	Oid schema = get_namespace_oid(statement->newschema, true);
	Oid relid = get_relname_relid(statement->relation->relname, schema);
	Dataset *dataset = OidIsValid(relid) ? dataset_by_relid(relid) : NULL;

	if (dataset != NULL && dataset->pipeline == NULL)
		membership_require(statement->newschema, list_make1(dataset), false);
}

static void
follow_renamed_schema(const char *name)
{
	Oid schema = get_namespace_oid(name, true);
	List *newcomers = NIL;

	foreach_ptr(FormData_pg_depend, form, system_dependencies_on(NamespaceRelationId, schema))
	{
		Dataset *dataset =
			form->classid == RelationRelationId ? dataset_by_relid(form->objid) : NULL;

		if (dataset != NULL && dataset->pipeline == NULL)
			newcomers = lappend(newcomers, dataset);
	}
	if (newcomers != NIL)
		membership_require(name, newcomers, false);
}

static void
after_command(Node *command)
{
	if (IsA(command, AlterTableStmt))
		follow_alter_table((AlterTableStmt *) command, true);
	else if (IsA(command, GrantStmt))
		follow_grant((GrantStmt *) command);
	else if (IsA(command, CreateStmt))
		follow_create(((CreateStmt *) command)->relation);
	else if (IsA(command, ViewStmt))
		follow_create(((ViewStmt *) command)->view);
	else if (IsA(command, CreateSeqStmt))
		follow_create(((CreateSeqStmt *) command)->sequence);
	else if (IsA(command, AlterObjectSchemaStmt))
		follow_set_schema((AlterObjectSchemaStmt *) command);
	else if (IsA(command, RenameStmt) && ((RenameStmt *) command)->renameType == OBJECT_SCHEMA)
		follow_renamed_schema(((RenameStmt *) command)->newname);
}

Datum
dlt_follow_rights(PG_FUNCTION_ARGS)
{
	EventTriggerData *data = (EventTriggerData *) fcinfo->context;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is only for the event triggers of dlt"));
	if (IsBinaryUpgrade || extension_is_changing() || ddl_is_ours())
		PG_RETURN_VOID();

	PushActiveSnapshot(GetTransactionSnapshot());
	if (strcmp(data->event, "ddl_command_end") == 0)
		after_command(data->parsetree);
	else if (IsA(data->parsetree, AlterTableStmt))
		follow_alter_table((AlterTableStmt *) data->parsetree, false);
	PopActiveSnapshot();
	PG_RETURN_VOID();
}
