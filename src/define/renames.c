/*
 * The event trigger that sees a swap coming, at the start of each command that may be part of one.
 *
 * Before a relation is renamed, we note its name for each flow that reads it.  Before a cascade
 * that may belong to a swap, we take those flows out of its way: their queries are saved, and they
 * are stalled.  define/succession.c does the rest when the transaction commits.
 *
 * This is also where developers' copies give way to a command that they would otherwise stop.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/pquery.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/handover.h"
#include "capture/log.h"
#include "catalog/definition.h"
#include "define/follower.h"
#include "define/give_way.h"
#include "define/prelock.h"
#include "define/stall.h"
#include "define/succession.h"
#include "pipeline/replaced.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/restore.h"
#include "util/role.h"
#include "util/system.h"

PG_FUNCTION_INFO_V1(dlt_follow_names);

/* The names of the stored queries that read a relation, directly or through views. */
static List *
definitions_over(Oid relid)
{
	List *relids = list_make1_oid(relid);
	List *names = NIL;

	for (int i = 0; i < list_length(relids); i++)
	{
		Oid next = list_nth_oid(relids, i);

		if (i > 0 && get_rel_namespace(next) == internal_schema())
			names = lappend(names, get_rel_name(next));
		else
			relids = list_concat_unique_oid(relids, definition_users(next, InvalidAttrNumber));
	}
	return names;
}

/* The Flows that read a relation, or would if they were not stalled.  A sink keeps to its feed. */
static List *
flows_over(Oid relid)
{
	const Dataset *dataset = dataset_by_relid(relid);
	bool is_feed = dataset != NULL && dataset->kind == DATASET_FEED;
	List *names = definitions_over(relid);
	List *awaiting = NIL;
	List *flows = NIL;

	foreach_ptr(MovedInput, input, moved_all())
	{
		if (input->kind == MOVED_AWAITED && input->relid == relid)
			awaiting = lappend_int(awaiting, input->flow_id);
	}
	if (names == NIL && awaiting == NIL)
		return NIL;
	foreach_ptr(Flow, flow, flow_all())
	{
		if (!(is_feed && flow->kind == FLOW_PUBLISH) &&
			(list_member_int(awaiting, flow->id) || strings_contain(names, flow->definition) ||
			 (flow->terms != NULL && strings_contain(names, flow->terms))))
			flows = lappend(flows, flow);
	}
	return flows;
}

/* Lock the relation as the command will, if any view or flow reads it.  Else return InvalidOid. */
static Oid
lock_if_read(const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	/* The command has yet to check rights, and a stranger must lock nothing. */
	if (!OidIsValid(relid) || !relation_is_owned(relid) ||
		(list_delete_oid(definition_users(relid, InvalidAttrNumber), relid) == NIL &&
		 flows_over(relid) == NIL))
		return InvalidOid;
	return RangeVarGetRelidExtended(name, AccessExclusiveLock, RVR_MISSING_OK,
									RangeVarCallbackOwnsRelation, NULL);
}

static void
note_name(Oid relid)
{
	if (!OidIsValid(relid))
		return;
	foreach_ptr(Flow, flow, flows_over(relid))
		moved_save(follower_describe(flow, relid));
}

static List *
relations_of_schema(const char *name)
{
	Oid schema = get_namespace_oid(name, true);
	List *relids = NIL;

	if (!OidIsValid(schema) || !namespace_ownercheck(schema, GetUserId()))
		return NIL;
	foreach_ptr(FormData_pg_depend, form, system_dependencies_on(NamespaceRelationId, schema))
	{
		if (form->classid == RelationRelationId)
			relids = lappend_oid(relids, form->objid);
	}
	return relids;
}

static bool
is_relation_type(ObjectType type)
{
	return type == OBJECT_TABLE || type == OBJECT_VIEW || type == OBJECT_MATVIEW ||
		   type == OBJECT_FOREIGN_TABLE;
}

static bool
is_replaced(Oid relid)
{
	foreach_ptr(MovedInput, input, moved_all())
	{
		if (input->relid == relid && OidIsValid(replaced_by(input)))
			return true;
	}
	return false;
}

/* Save a flow's query and stall it, with a note of the relation whose cascade would take it. */
static void
spare_flow(const Flow *listed, Oid relid)
{
	Dataset *dataset = dataset_by_id(listed->dataset_id);
	MovedInput *dropped;
	List *names = NIL;
	Flow *flow;

	if (dataset == NULL || !OidIsValid(dataset->owner) ||
		(dataset = dataset_lock(dataset)) == NULL ||
		(flow = follower_flow(dataset->id, listed->id)) == NULL)
		return;
	follower_save_query(flow);
	dropped = follower_describe(flow, relid);
	if (dropped->kind == MOVED_AWAITED)
	{
		dropped->relid = InvalidOid;
		moved_save(dropped);
		dropped->id = 0;
	}
	moved_save(&(MovedInput){flow->id, dropped->id, dataset->id, MOVED_DROPPED,
							 .relkind = dropped->relkind, .names = dropped->names});
	foreach_ptr(MovedInput, input, moved_list_of_kind(flow->id, MOVED_AWAITED))
		names = lappend(names,
						quote_qualified_identifier(linitial(input->names), lsecond(input->names)));
	if (flow->stalled == NULL)
		stall_flow(dataset, flow,
				   psprintf("flow \"%s\" reads %s, and a swap has dropped some of that; it goes on "
							"when that is made again by its owner, or when you define it again",
							flow->name, strings_join(names, ", ")));
}

/* Keep the flows that read a relation, and their change log, from being dropped with it. */
static void
spare_readers(Oid relid)
{
	List *flows = flows_over(relid);
	Source *source;

	foreach_ptr(Flow, flow, flows)
		spare_flow(flow, relid);
	source = source_by_relid(relid);
	if (flows != NIL && source != NULL && (source->needs & NEED_WHOLE_ROWS))
		handover_detach(source);
}

/* Can the transaction run more commands after this one? */
static bool
may_go_on(CommandTag tag)
{
	return IsTransactionBlock() || ActivePortal == NULL || ActivePortal->commandTag != tag;
}

static void
before_drop(const DropStmt *statement, CommandTag tag)
{
	bool is_schema = statement->removeType == OBJECT_SCHEMA;
	List *relids = NIL;
	List *spared = NIL;

	foreach_ptr(Node, object, statement->objects)
	{
		if (is_schema)
			relids = list_concat(relids, relations_of_schema(strVal(object)));
		else
			relids = list_append_unique_oid(
				relids, lock_if_read(makeRangeVarFromNameList((List *) object)));
	}
	relids = list_delete_oid(relids, InvalidOid);
	foreach_oid(relid, relids)
	{
		bool was_replaced = is_replaced(relid);

		if (was_replaced)
			succession_follow_now();

		/* Whoever drops a dataset or a whole schema is cleaning up. */
		if (was_replaced || (!is_schema && may_go_on(tag) && dataset_by_relid(relid) == NULL))
			spared = lappend_oid(spared, relid);
	}
	if (statement->behavior != DROP_CASCADE)
	{
		foreach_oid(relid, relids)
		{
			if (!is_schema)
				give_way_to_change(relid, InvalidAttrNumber);
		}
		return;
	}
	foreach_oid(relid, spared)
	{
		LockRelationOid(relid, AccessExclusiveLock);
		spare_readers(relid);
	}
}

static void
before_alter(const AlterTableStmt *statement)
{
	if (!dry_run_is_on())
		prelock_for_retyping(statement);
	foreach_node(AlterTableCmd, command, statement->cmds)
	{
		Oid relid = InvalidOid;

		if (command->subtype == AT_DropColumn || command->subtype == AT_AlterColumnType)
			relid = RangeVarGetRelid(statement->relation, NoLock, true);

		/* A copy's refresh locks a plain table before its dataset, and so must we. */
		if (OidIsValid(relid) && dataset_by_relid(relid) == NULL)
			relid = lock_if_read(statement->relation);
		if (OidIsValid(relid) && relation_is_owned(relid) && get_attnum(relid, command->name) > 0)
			give_way_to_change(relid, get_attnum(relid, command->name));
	}
}

static void
before_rename(const RenameStmt *statement)
{
	if (is_relation_type(statement->renameType))
		note_name(lock_if_read(statement->relation));
	else if (statement->renameType == OBJECT_SCHEMA)
	{
		foreach_oid(relid, relations_of_schema(statement->subname))
			note_name(relid);
	}
}

Datum
dlt_follow_names(PG_FUNCTION_ARGS)
{
	const EventTriggerData *data = (EventTriggerData *) fcinfo->context;
	Node *command;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is only for the event triggers of dlt"));
	if (IsBinaryUpgrade || extension_is_changing() || !extension_is_current() || ddl_is_ours() ||
		restore_runs_here())
		PG_RETURN_VOID();

	command = data->parsetree;
	PushActiveSnapshot(GetTransactionSnapshot());
	succession_expect();
	if (IsA(command, RenameStmt))
		before_rename((RenameStmt *) command);
	else if (IsA(command, AlterObjectSchemaStmt))
		note_name(lock_if_read(((AlterObjectSchemaStmt *) command)->relation));
	else if (IsA(command, AlterTableStmt))
		before_alter((AlterTableStmt *) command);
	else if (IsA(command, DropStmt))
		before_drop((DropStmt *) command, data->tag);
	PopActiveSnapshot();
	PG_RETURN_VOID();
}
