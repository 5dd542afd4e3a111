/*
 * Following the commands of a restore.
 *
 * With --clean, a dump drops its objects one by one, ours among them, and knows nothing of those
 * made since.  If any DROP fails, the rows are loaded on top of the old ones.  So as soon as a dump
 * turns to an object of ours we empty the catalog, after which our triggers do nothing; and what we
 * have made never stands in the way of a dump's DROP.
 *
 * A dump of only some tables leaves the catalog alone.  The datasets that read those tables keep
 * their rows, lose their flows, and say so.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "capture/buffer.h"
#include "catalog/dataset.h"
#include "define/dropped.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/restore.h"
#include "util/role.h"
#include "util/system.h"

/* Selects from pg_class the relations of the internal schema, by whether the script made them. */
#define INTERNAL_RELATIONS(is_installed)                                                           \
	" FROM pg_class c WHERE relnamespace = '" INTERNAL_SCHEMA "'::regnamespace AND " is_installed  \
	" = EXISTS (SELECT FROM pg_depend WHERE deptype = 'e' AND (classid, objid) IN"                 \
	" (('pg_class'::regclass, c.oid), ('pg_type'::regclass, c.reltype)))"

PG_FUNCTION_INFO_V1(dlt_follow_restore);

static void
empty_catalog(void)
{
	List *tables = NIL;
	SavedRole saved;

	if (restore_has_begun() && dataset_all() == NIL)
		return;

	/* Wait for the scheduler, and then for the refreshes that are running. */
	restore_begin();
	foreach_ptr(Dataset, dataset, dataset_all())
		(void) dataset_lock(dataset);
	buffer_flush_all();

	role_enter_internal(&saved);
	foreach_ptr(List, row,
				query_fetch_text("SELECT oid::regclass::text" INTERNAL_RELATIONS(
					"true") " AND relkind = 'r' ORDER BY oid"))
		tables = lappend(tables, linitial(row));
	ddl_run_sql("TRUNCATE %s", strings_join(tables, ", "));
	role_leave(&saved);
}

/* The relation may be gone already. */
static void
drop_internal_relation(Oid relid)
{
	char kind = get_rel_relkind(relid);

	if (kind == RELKIND_VIEW)
		dropped_lose_definition(get_rel_name(relid));
	if (kind == RELKIND_COMPOSITE_TYPE)
		object_drop(TypeRelationId, get_rel_type_id(relid));
	else if (get_rel_relkind(relid) != '\0')
		relation_drop(relid);
}

/* Drop all that dlt has made since it was installed, which would keep it from being dropped. */
static void
drop_leftovers(void)
{
	foreach_ptr(List, row,
				query_fetch_text("SELECT oid::text" INTERNAL_RELATIONS(
					"false") " AND relkind IN ('v', 'r', 'c', 'S') ORDER BY relkind DESC"))
		drop_internal_relation(atooid(linitial(row)));
	foreach_ptr(
		List, row,
		query_fetch_text("SELECT t.oid::text FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid"
						 " WHERE pronamespace = '" INTERNAL_SCHEMA "'::regnamespace"
						 " AND tgparentid = 0"))
		object_drop(TriggerRelationId, atooid(linitial(row)));
}

/* The relation that a dependent object is, or is the rule of; else InvalidOid. */
static Oid
dependent_relation(Form_pg_depend dependency)
{
	List *rules;

	if (dependency->classid == RelationRelationId)
		return dependency->objid;
	if (dependency->classid != RewriteRelationId)
		return InvalidOid;
	rules =
		system_rows(RewriteRelationId, RewriteOidIndexId, Anum_pg_rewrite_oid, dependency->objid);
	return rules != NIL ? ((Form_pg_rewrite) linitial(rules))->ev_class : InvalidOid;
}

/* Add our relations that depend on an object, or on what would be dropped with it. */
static List *
add_obstacles(List *relids, Oid catalog, Oid object)
{
	check_stack_depth();
	foreach_ptr(FormData_pg_depend, dependency, system_dependencies_on(catalog, object))
	{
		Oid relid = dependent_relation(dependency);

		if (dependency->deptype != DEPENDENCY_NORMAL)
		{
			if (dependency->classid != catalog || dependency->objid != object)
				relids = add_obstacles(relids, dependency->classid, dependency->objid);
		}
		else if (get_rel_namespace(relid) == internal_schema() && relid != object)
			relids = list_append_unique_oid(relids, relid);
	}
	return relids;
}

/*
 * Drop our relations that depend on an object.  The caller has checked that the user owns the
 * object, and so could drop it with CASCADE.
 */
static void
clear_the_way(Oid catalog, Oid object)
{
	foreach_oid(relid, add_obstacles(NIL, catalog, object))
		drop_internal_relation(relid);
}

/* Does the name, as DROP has it, lie in the internal schema? */
static bool
is_internal_name(const Node *object)
{
	if (IsA(object, TypeName))
		object = (const Node *) ((const TypeName *) object)->names;
	return IsA(object, List) && list_length((const List *) object) > 1 &&
		   equal(linitial((const List *) object), makeString(INTERNAL_SCHEMA));
}

/* A dump names one object in each DROP. */
static void
before_drop(DropStmt *statement)
{
	Node *object = linitial(statement->objects);
	ObjectAddress address;
	Relation relation;

	if (list_length(statement->objects) > 1 || statement->behavior != DROP_RESTRICT)
		return;
	if (statement->removeType == OBJECT_EXTENSION && equal(object, makeString("dlt")))
	{
		if (!superuser())
			return;
		empty_catalog();
		drop_leftovers();
		return;
	}
	if (is_internal_name(object))
	{
		if (!superuser())
			return;
		empty_catalog();

		/* It may have gone with a table, or have stood in another object's way. */
		statement->missing_ok = true;
	}

	address = get_object_address(statement->removeType, object, &relation, AccessShareLock, true);
	if (OidIsValid(address.objectId))
		check_object_ownership(GetUserId(), statement->removeType, address, object, relation);
	if (relation != NULL)
		relation_close(relation, NoLock);
	if (OidIsValid(address.objectId))
		clear_the_way(address.classId, address.objectId);
}

static void
before_alter(AlterTableStmt *statement)
{
	AlterTableCmd *command = linitial(statement->cmds);
	Oid relid;

	if (command->subtype != AT_DropConstraint)
		return;
	if (string_equal(statement->relation->schemaname, INTERNAL_SCHEMA) && superuser())
	{
		empty_catalog();
		statement->missing_ok = command->missing_ok = true;
		return;
	}
	relid = RangeVarGetRelid(statement->relation, NoLock, true);
	if (relation_is_owned(relid))
	{
		Oid constraint = get_relation_constraint_oid(relid, command->name, true);

		if (!OidIsValid(constraint))
			return;
		clear_the_way(ConstraintRelationId, constraint);

		/*
		 * pg_dump writes this for each partition's key, and the server refuses it, which ends a
		 * restore in one transaction.  The key goes with its parent's, so there is nothing to do.
		 */
		if (get_rel_relispartition(relid) && OidIsValid(get_constraint_index(constraint)) &&
			get_rel_relispartition(get_constraint_index(constraint)))
			statement->cmds = NIL;
	}
}

/* The event trigger at the start of each command. */
Datum
dlt_follow_restore(PG_FUNCTION_ARGS)
{
	Node *command;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is only for the event triggers of dlt"));
	if (!restore_runs_here() || IsBinaryUpgrade || extension_is_changing() || ddl_is_ours())
		PG_RETURN_VOID();

	command = ((EventTriggerData *) fcinfo->context)->parsetree;
	PushActiveSnapshot(GetTransactionSnapshot());
	if (IsA(command, DropStmt))
		before_drop((DropStmt *) command);
	else if (IsA(command, AlterTableStmt))
		before_alter((AlterTableStmt *) command);
	PopActiveSnapshot();
	PG_RETURN_VOID();
}
