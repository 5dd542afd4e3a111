/*
 * Following what a command has dropped, from the sql_drop event.
 *
 * When a cascade takes a definition with it, a materialized view or a sink goes too.
 * A streaming table holds rows that exist nowhere else, so it stays and only loses that flow.
 * Either way an event records it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "capture/follow.h"
#include "capture/log.h"
#include "catalog/event.h"
#include "define/drop.h"
#include "define/dropped.h"
#include "define/feeds.h"
#include "define/follower.h"
#include "define/guard.h"
#include "define/lost.h"
#include "define/servers.h"
#include "pipeline/plan.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/query.h"
#include "util/restore.h"
#include "util/role.h"
#include "util/triggers.h"

#define BY_CASCADE " by a cascade"

typedef struct Dropped
{
	const char *type;
	Oid oid;
	bool was_named;		/* by the command, rather than reached by its cascade */
	const char *schema; /* or a server's name */
	const char *relation;
	const char *part; /* a trigger's or column's name */
} Dropped;

/* The columns of pg_event_trigger_dropped_objects() that we read. */
enum
{
	COL_OBJID = 1,
	COL_ORIGINAL = 3,
	COL_IS_TEMPORARY = 5,
	COL_OBJECT_TYPE = 6,
	COL_ADDRESS_NAMES = 10
};

static bool
is_followed_type(const char *type)
{
	return strcmp(type, "table") == 0 || strcmp(type, "table column") == 0 ||
		   strcmp(type, "trigger") == 0 || strcmp(type, "view") == 0 || strcmp(type, "server") == 0;
}

/* NULL if the object is of no concern to us. */
static Dropped *
read_dropped(TupleTableSlot *row)
{
	const Datum *values = row->tts_values;
	Dropped *object;
	char *type;
	Datum *names = NULL;
	int count = 0;

	slot_getallattrs(row);
	type = TextDatumGetCString(values[COL_OBJECT_TYPE]);
	if (DatumGetBool(values[COL_IS_TEMPORARY]) || !is_followed_type(type))
		return NULL;
	if (!row->tts_isnull[COL_ADDRESS_NAMES])
		deconstruct_array(DatumGetArrayTypeP(values[COL_ADDRESS_NAMES]), TEXTOID, -1, false,
						  TYPALIGN_INT, &names, NULL, &count);

	object = palloc0(sizeof(Dropped));
	object->type = type;
	object->oid = DatumGetObjectId(values[COL_OBJID]);
	object->was_named = DatumGetBool(values[COL_ORIGINAL]);
	if (count > 0)
		object->schema = TextDatumGetCString(names[0]);
	if (count > 1)
		object->relation = TextDatumGetCString(names[1]);
	if (count > 2)
		object->part = TextDatumGetCString(names[2]);
	return object;
}

/* Every DROP in the database comes here, so we call the function without planning a query. */
static List *
list_dropped(void)
{
	LOCAL_FCINFO(call, 0);
	ReturnSetInfo result = {.type = T_ReturnSetInfo,
							.econtext = CreateStandaloneExprContext(),
							.allowedModes = SFRM_Materialize};
	List *objects = NIL;
	FmgrInfo function;
	TupleTableSlot *row;

	fmgr_info(F_PG_EVENT_TRIGGER_DROPPED_OBJECTS, &function);
	InitFunctionCallInfoData(*call, &function, 0, InvalidOid, NULL, (Node *) &result);
	(void) FunctionCallInvoke(call);

	row = MakeSingleTupleTableSlot(result.setDesc, &TTSOpsMinimalTuple);
	while (tuplestore_gettupleslot(result.setResult, true, false, row))
	{
		Dropped *object = read_dropped(row);

		if (object != NULL)
			objects = lappend(objects, object);
	}
	ExecDropSingleTupleTableSlot(row);
	tuplestore_end(result.setResult);
	FreeExprContext(result.econtext, true);
	return objects;
}

static void
report(Dataset *dataset, const char *message)
{
	ereport(WARNING, errcode(ERRCODE_WARNING), errmsg("%s %s", dataset->name, message));
	event_add(NULL, dataset, "warning", "changed", message, NULL);
	dataset->signature = NULL;
	plan_redefine(dataset);
}

/* Record a drop under the dataset's owner, who could not otherwise see the event afterwards. */
static void
record_drop(const Dataset *dataset, const char *how)
{
	Update as_owner = {.role = dataset->owner};

	event_add(OidIsValid(dataset->owner) ? &as_owner : NULL, dataset, how ? "warning" : "info",
			  "dropped", psprintf("the dataset was dropped%s", how ? how : ""), NULL);
}

/* Call at the start of a command that drops the table, while its owner is still known. */
void
dropped_announce(const Dataset *dataset, bool is_named)
{
	if (ddl_is_ours())
		return;
	if (restore_runs_here())
	{
		ereport(
			WARNING, errcode(ERRCODE_WARNING),
			errmsg("the restore drops dataset %s", dataset->name),
			errhint(
				"Unless the whole dump is restored, a plain table takes its place.  Then drop that, and define the dataset again."));
		record_drop(dataset, " by a restore");
	}
	else
		record_drop(dataset, is_named ? NULL : BY_CASCADE);
}

/* Lock a dataset.  Returns NULL if it or its table is gone. */
static Dataset *
lock_if_present(int32 id)
{
	const Dataset *dataset = dataset_by_id(id);

	return dataset != NULL && OidIsValid(dataset->owner) ? dataset_lock(dataset) : NULL;
}

/*
 * Deal with a flow whose stored query was dropped.  Its dataset's table is dropped only under a
 * cascade, since otherwise the user has not agreed to lose any table.
 */
static void
lose_flow(const Flow *flow, bool is_cascade)
{
	Dataset *dataset = lock_if_present(flow->dataset_id);

	if (dataset == NULL)
		return;
	if (dataset->kind == DATASET_FEED && flow->kind == FLOW_ROUTE)
	{
		route_drop(dataset, flow);
		lost_add(dataset, flow);
		report(dataset, psprintf("has lost its route %s", flow->name));
	}
	else if (is_cascade && (dataset->kind == DATASET_VIEW || dataset->kind == DATASET_SINK))
	{
		ereport(NOTICE, errmsg("drop cascades to dataset %s", dataset->name));
		record_drop(dataset, BY_CASCADE);
		drop_table(dataset, true);
	}
	else if (dataset->kind == DATASET_SINK)
	{
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("%s has lost its source, and is no longer a sink", dataset->name));
		record_drop(dataset, BY_CASCADE);
		drop_from_catalog(dataset);
		trigger_drop(dataset->relid, GUARD_TRIGGER);
	}
	else
	{
		drop_flow_keeping_rows(dataset, flow);
		if (dataset->kind == DATASET_VIEW)
			drop_internal_tables(dataset);
		lost_add(dataset, flow);
		report(dataset, psprintf("has lost its flow \"%s\", and keeps its rows", flow->name));
	}
}

/* Lose a flow that was spared from a cascade, as the cascade would have. */
void
dropped_lose_flow(const Flow *flow)
{
	lose_flow(flow, true);
}

/* A stalled flow depends on no table, but is lost with one that it streams, like any other. */
static void
follow_table(Oid relid)
{
	const Source *source = source_by_relid(relid);
	List *readers = source ? reader_list_of_source(source->id) : NIL;

	follow_dropped_table(relid);
	foreach_ptr(Reader, reader, readers)
	{
		const Flow *flow = follower_flow(reader->dataset_id, reader->flow_id);

		if (flow != NULL && flow->stalled != NULL && (reader->needs & NEED_WHOLE_ROWS))
			lose_flow(flow, false);
	}
}

static void
lose_expectation(const Expectation *expectation)
{
	Dataset *dataset = lock_if_present(expectation->dataset_id);

	if (dataset == NULL)
		return;
	drop_expectation(expectation);
	report(dataset, psprintf("has lost its expectation \"%s\"", expectation->name));
}

/* Drop the flows and expectations whose stored definitions are among these Dropped views. */
static void
follow_views(List *views)
{
	foreach_ptr(Flow, flow, flow_all())
	{
		foreach_ptr(Dropped, view, views)
		{
			if (!string_equal(view->relation, flow->definition) &&
				!string_equal(view->relation, flow->terms))
				continue;
			lose_flow(flow, !view->was_named);
			break;
		}
	}
	foreach_ptr(Expectation, expectation, expectation_all())
	{
		foreach_ptr(Dropped, view, views)
		{
			if (string_equal(view->relation, expectation->definition))
				lose_expectation(expectation);
		}
	}
}

/* Drop the flow or expectation, if any, that a stored definition belongs to. */
void
dropped_lose_definition(const char *name)
{
	follow_views(list_make1(&((Dropped){.was_named = true, .relation = name})));
}

static void
follow_trigger(const Dropped *object)
{
	Oid relid = get_relname_relid(object->relation, get_namespace_oid(object->schema, true));
	Dataset *dataset;

	follow_dropped_trigger(object->part, relid);
	if (!OidIsValid(relid) || strcmp(object->part, GUARD_TRIGGER) != 0)
		return;
	dataset = dataset_by_relid(relid);
	if (dataset != NULL)
		guard_set(dataset);
}

/* The handler of sql_drop: bring capture and the catalog up to date with what is gone. */
void
dropped_follow(void)
{
	List *views = NIL;
	List *objects;

	/* The catalog is read as the command has left it. */
	CommandCounterIncrement();
	objects = list_dropped();
	foreach_ptr(Dropped, object, objects)
	{
		if (strcmp(object->type, "table") == 0)
			follow_table(object->oid);
	}
	foreach_ptr(Dropped, object, objects)
	{
		Dataset *dataset = object->part == NULL ? dataset_by_relid(object->oid) : NULL;

		if (strcmp(object->type, "view") == 0 && strcmp(object->schema, INTERNAL_SCHEMA) == 0)
			views = lappend(views, object);
		if (dataset == NULL)
			continue;
		dataset->name = quote_qualified_identifier(object->schema, object->relation);
		if (!event_was_added_since(dataset, "dropped", GetCurrentTransactionStartTimestamp()))
			record_drop(dataset, object->was_named ? NULL : BY_CASCADE);
		drop_from_catalog(dataset);
	}
	if (views != NIL)
		follow_views(views);
	foreach_ptr(Dropped, object, objects)
	{
		if (strcmp(object->type, "trigger") == 0)
			follow_trigger(object);
		else if (strcmp(object->type, "table column") == 0)
			follow_dropped_column(object->oid, object->part);
		else if (strcmp(object->type, "server") == 0)
			servers_follow_drop(object->schema);
	}
}
