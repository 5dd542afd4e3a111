/*
 * Keeping state tables out of the way of DDL on the types that they hold.
 *
 * The server checks every stored value against a domain's new constraint, and refuses to change a
 * row type that any table stores.  State may be stale, and can always be built again, so a view
 * gives it up before such a command and is rebuilt by its next refresh.  If the command fails, that
 * is rolled back with it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "capture/member.h"
#include "ivm/step/state.h"
#include "ivm/view.h"
#include "shmem/wake.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/system.h"

PG_FUNCTION_INFO_V1(dlt_follow_types);

/* The ids of the datasets whose state has a column that holds a type. */
typedef struct Holders
{
	List *all;
	List *nested; /* where the server minds the column even in an empty table */
	List *seen;	  /* types */
} Holders;

/* This follows the same dependencies as the server's find_composite_type_dependencies(). */
static void
find_holders(Holders *holders, Oid type, bool is_nested)
{
	check_stack_depth();
	if (!OidIsValid(type) || list_member_oid(holders->seen, type))
		return;
	holders->seen = lappend_oid(holders->seen, type);
	foreach_ptr(FormData_pg_depend, form, system_dependencies_on(TypeRelationId, type))
	{
		int32 dataset_id;

		if (form->classid == TypeRelationId)
			find_holders(holders, form->objid,
						 is_nested || get_typtype(form->objid) != TYPTYPE_DOMAIN);
		if (form->classid != RelationRelationId || form->objsubid <= 0)
			continue;
		dataset_id = state_dataset_id(form->objid);
		if (dataset_id == 0)
		{
			find_holders(holders, get_rel_type_id(form->objid), true);
			continue;
		}
		holders->all = list_append_unique_int(holders->all, dataset_id);
		if (is_nested)
			holders->nested = lappend_int(holders->nested, dataset_id);
	}
}

/*
 * Tables are only emptied where that will do, since a restore may add a domain's constraint before
 * it makes their indexes.
 */
static void
release_state(Holders *holders, Oid type)
{
	list_sort(holders->all, list_int_cmp);
	foreach_int(id, holders->all)
	{
		Dataset *dataset = dataset_by_id(id);

		if (dataset == NULL || !OidIsValid(dataset->owner))
			continue;
		dataset = dataset_lock(dataset);
		if (dataset == NULL)
			continue;
		if (list_member_int(holders->nested, id))
			states_drop(id, 0);
		else
			states_empty(dataset);
		view_forget_state(dataset, psprintf("type %s, which its state held, was altered",
											format_type_be_qualified(type)));
		dataset_save(dataset);
		wake_for_definitions();
	}
}

/* Does the command test the values that tables hold? */
static bool
validates_values(const AlterDomainStmt *statement)
{
	if (statement->subtype == 'C')
		return !castNode(Constraint, statement->def)->skip_validation;
	return statement->subtype == 'O' || statement->subtype == 'V';
}

static void
before_alter_domain(const AlterDomainStmt *statement)
{
	Oid type = LookupTypeNameOid(NULL, makeTypeNameFromNameList(statement->typeName), true);
	HeapTuple tuple = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(type));
	Holders holders = {0};

	/* The command has yet to check rights, and a stranger must lock nothing. */
	if (tuple == NULL || !validates_values(statement) ||
		!has_privs_of_role(GetUserId(), ((Form_pg_type) GETSTRUCT(tuple))->typowner))
		return;
	find_holders(&holders, type, false);
	release_state(&holders, type);
}

/* Does the server refuse the subcommand, at least at times, if a table stores the row type? */
static bool
needs_row_type_unused(const AlterTableCmd *command)
{
	return command->subtype == AT_AddColumn || command->subtype == AT_AlterColumnType ||
		   command->subtype == AT_SetExpression || command->subtype == AT_SetLogged ||
		   command->subtype == AT_SetUnLogged || command->subtype == AT_SetAccessMethod;
}

/* This also serves ALTER TYPE of a composite type. */
static void
before_alter_table(const AlterTableStmt *statement)
{
	Holders holders = {0};
	bool is_needed = false;
	Oid relid;

	foreach_node(AlterTableCmd, command, statement->cmds)
		is_needed |= needs_row_type_unused(command);
	if (!is_needed)
		return;
	relid = RangeVarGetRelid(statement->relation, NoLock, true);
	if (!OidIsValid(relid) || !relation_is_owned(relid))
		return;
	foreach_oid(member, member_list(relid))
		find_holders(&holders, get_rel_type_id(member), true);
	release_state(&holders, get_rel_type_id(relid));
}

/* The event trigger.  After a command that may change a fingerprint, it wakes the pipelines. */
Datum
dlt_follow_types(PG_FUNCTION_ARGS)
{
	EventTriggerData *data = (EventTriggerData *) fcinfo->context;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is only for the event triggers of dlt"));
	if (IsBinaryUpgrade || extension_is_changing())
		PG_RETURN_VOID();

	PushActiveSnapshot(GetTransactionSnapshot());
	if (strcmp(data->event, "ddl_command_end") == 0)
		wake_for_definitions();
	else if (IsA(data->parsetree, AlterDomainStmt))
		before_alter_domain((AlterDomainStmt *) data->parsetree);
	else if (IsA(data->parsetree, AlterTableStmt))
		before_alter_table((AlterTableStmt *) data->parsetree);
	PopActiveSnapshot();
	PG_RETURN_VOID();
}
