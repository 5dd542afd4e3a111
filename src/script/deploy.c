/*
 * dlt.deploy(): applying a script's items, each after those that it reads.
 *
 * What was done to an item is told by comparing its state before and after, so a dry run is a real
 * one that is rolled back.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "catalog/definition.h"
#include "pipeline/access.h"
#include "pipeline/graph.h"
#include "script/apply.h"
#include "script/digest.h"
#include "script/load.h"
#include "script/state.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/walk.h"

typedef struct Deployment
{
	Script *script;
	List *reset_names;
	bool is_dry_run;
	ReturnSetInfo *result;

	List *resets;	  /* of ScriptItem */
	ScriptItem *item; /* that is being applied */
	bool is_rolling_back;
} Deployment;

PG_FUNCTION_INFO_V1(dlt_deploy);

static void
put_row(const Deployment *self, const char *name, const char *action, const char *reason)
{
	tuplestore_putvalues(self->result->setResult, self->result->setDesc,
						 (Datum[]){CStringGetTextDatum(name), CStringGetTextDatum(action),
								   CStringGetTextDatum(reason ? reason : "")},
						 (bool[]){false, false, reason == NULL});
}

/* A query with the same columns that reads nothing. */
static Query *
placeholder_for(const Query *query)
{
	Query *placeholder = makeNode(Query);

	placeholder->commandType = CMD_SELECT;
	placeholder->canSetTag = true;
	placeholder->jointree = makeFromExpr(NIL, NULL);
	foreach_node(TargetEntry, target, query_outputs(query))
	{
		Node *value = (Node *) target->expr;

		query_add_target(
			placeholder,
			(Node *) makeNullConst(exprType(value), exprTypmod(value), exprCollation(value)), false)
			->resname = target->resname;
	}
	return placeholder;
}

static bool
will_redefine(const ScriptItem *item, const Flow *stored)
{
	return apply_declares_flow(item, stored) || (item->kind != ITEM_TARGET && item->flows != NIL);
}

/*
 * Have the flows that read the item, and that the script has yet to replace, let go of its columns.
 * They keep their positions.  Returns whether there were any.
 */
static bool
release_readers(const Deployment *self)
{
	const Dataset *source = apply_find_dataset(self->item);
	bool has_released = false;

	foreach_ptr(ScriptItem, item, source ? self->script->order : NIL)
	{
		Dataset *reader = item->is_done || item == self->item ? NULL : apply_find_dataset(item);

		foreach_ptr(Flow, flow, reader && !dataset_delivers(reader) ? flow_list(reader->id) : NIL)
		{
			const Query *placeholder;

			if (!will_redefine(item, flow) ||
				!list_member_oid(graph_flow_inputs(flow), source->relid))
				continue;
			reader = access_lock(reader);
			placeholder = placeholder_for(definition_load(flow->definition));
			definition_drop(flow->definition);
			flow->definition = definition_store(reader, psprintf("flow_%d", flow->id), placeholder);
			flow_save(flow);
			has_released = true;
		}
	}
	return has_released;
}

static void
apply_item(void *arg)
{
	Deployment *self = arg;
	int guc_level = NewGUCNestLevel();

	self->script->blame.texts = NIL;
	if (self->item->kind == ITEM_VIEW)
		apply_view(self->script, self->item);
	else
		apply_dataset(self->script, self->item, list_member_ptr(self->resets, self->item));
	AtEOXact_GUC(false, guc_level);
}

/* If a column that is to change is in use, its readers may be about to change too. */
static void
deploy_item(Deployment *self, ScriptItem *item, const ItemState *before)
{
	const char *reason = NULL;
	const char *action;
	ErrorData *error;

	self->item = item;
	if ((error = attempt_anything(apply_item, self)) != NULL)
	{
		if (error->sqlerrcode != ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST || !release_readers(self))
			ReThrowError(error);
		apply_item(self);
	}
	item->is_done = true;
	digest_record(self->script, item);
	action = item_state_compare(before, item_state_take(item), &reason);
	put_row(self, item->qualified, action, reason);
}

static void
report_orphans(const Deployment *self)
{
	List *pipelines = self->script->pipelines;
	Bitmapset *named = NULL;

	foreach_ptr(ScriptItem, item, self->script->order)
	{
		const Dataset *dataset = apply_find_dataset(item);

		named = dataset ? bms_add_member(named, dataset->id) : named;
		if (dataset != NULL && item->section->pipeline == NULL && item->kind != ITEM_TARGET)
			pipelines = strings_add(pipelines, dataset_pipeline(dataset));
	}
	foreach_ptr(Dataset, dataset, access_visible_datasets())
	{
		if (!bms_is_member(dataset->id, named) &&
			strings_contain(pipelines, dataset_pipeline(dataset)))
			put_row(
				self, dataset->name, "orphan",
				psprintf("it is in pipeline %s, but not in the script", dataset_pipeline(dataset)));
	}
}

static void
resolve_resets(Deployment *self)
{
	foreach_ptr(char, text, self->reset_names)
	{
		const RangeVar *name = name_to_range_var(text);
		ScriptItem *item = script_find(self->script, name->schemaname, name->relname);

		if (item == NULL)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
					errmsg("dataset \"%s\" named in reset is not in the script", text));
		self->resets = lappend(self->resets, item);
	}
}

static void
deploy(void *arg)
{
	Deployment *self = arg;
	MemoryContext context = CurrentMemoryContext;
	MemoryContext item_context = AllocSetContextCreate(context, "dlt item", ALLOCSET_DEFAULT_SIZES);
	List *states = NIL;

	script_load(self->script);
	resolve_resets(self);
	foreach_ptr(ScriptItem, item, self->script->order)
		states = lappend(states, item_state_take(item));
	foreach_ptr(ScriptItem, item, self->script->order)
	{
		MemoryContextSwitchTo(item_context);
		deploy_item(self, item, list_nth(states, foreach_current_index(item)));
		self->script->blame.texts = NIL;
		MemoryContextSwitchTo(context);
		MemoryContextReset(item_context);
	}
	self->script->blame.offset = -1;
	report_orphans(self);
	if ((self->is_rolling_back = self->is_dry_run))
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("the dry run is over"));
}

Datum
dlt_deploy(PG_FUNCTION_ARGS)
{
	Deployment self = {.script = script_from_arguments(fcinfo, "deploy"),
					   .reset_names = arg_strings(fcinfo, 4, "reset"),
					   .is_dry_run = arg_bool(fcinfo, 5, false),
					   .result = (ReturnSetInfo *) fcinfo->resultinfo};
	ErrorData *error = attempt_anything(deploy, &self);

	if (error != NULL && !self.is_rolling_back)
		script_rethrow(self.script, error);
	return (Datum) 0;
}
