/*
 * dlt.deploy(): applying a script's items, each after those that it reads.
 *
 * What was done to an item is told by comparing its state before and after, so a dry run is a real
 * one that is rolled back.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/definition.h"
#include "pipeline/access.h"
#include "pipeline/graph.h"
#include "script/apply.h"
#include "script/dialect.h"
#include "script/render.h"
#include "script/state.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

enum
{
	UNVISITED,
	VISITING,
	VISITED
};

typedef struct Deployment
{
	Blame blame;
	Script script;
	Jsonb *variables;
	char *pipeline;
	List *reset_names;
	bool is_dry_run;
	ReturnSetInfo *result;

	List *resets; /* these two of ScriptItem */
	List *order;
	ScriptItem *item; /* that is being applied */
	bool is_rolling_back;
} Deployment;

PG_FUNCTION_INFO_V1(dlt_deploy);

static void
refuse_cycle(Deployment *self, const ScriptItem *item, List *path)
{
	List *names = list_make1(item->qualified);

	for (int i = list_length(path) - 1; list_nth(path, i) != item; i--)
		names = lappend(names, ((ScriptItem *) list_nth(path, i))->qualified);
	self->blame.offset = token_origin(self->script.tokens, item->statement.first);
	ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("datasets form a cycle: %s -> %s", strings_join(names, " -> "), item->qualified),
			errhint("Change one of them, so that it no longer reads the one before it."));
}

static void
visit(Deployment *self, ScriptItem *item, List **path)
{
	check_stack_depth();
	if (item->visit == VISITING)
		refuse_cycle(self, item, *path);
	if (item->visit == VISITED)
		return;
	item->visit = VISITING;
	*path = lappend(*path, item);
	foreach_ptr(ScriptFlow, flow, item->flows)
		item->inputs = list_concat_unique_ptr(item->inputs, flow_inputs(&self->script, flow));
	foreach_ptr(ScriptItem, input, item->inputs)
		visit(self, input, path);
	*path = list_delete_last(*path);
	item->visit = VISITED;
	if (item->kind != ITEM_TEMPORARY_VIEW)
		self->order = lappend(self->order, item);
}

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

	foreach_ptr(ScriptItem, item, source ? self->order : NIL)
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

	self->blame.texts = NIL;
	if (self->item->kind == ITEM_VIEW)
		apply_view(&self->script, self->item);
	else
		apply_dataset(&self->script, self->item, self->pipeline,
					  list_member_ptr(self->resets, self->item));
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
	action = item_state_compare(before, item_state_take(item), &reason);
	put_row(self, item->qualified, action, reason);
}

static void
report_orphans(const Deployment *self)
{
	List *pipelines = self->pipeline ? list_make1(self->pipeline) : NIL;
	Bitmapset *named = NULL;

	foreach_ptr(ScriptItem, item, self->order)
	{
		const Dataset *dataset = apply_find_dataset(item);

		named = dataset ? bms_add_member(named, dataset->id) : named;
		if (dataset != NULL && self->pipeline == NULL && item->kind != ITEM_TARGET)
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
	self->blame.offset = -1;
	foreach_ptr(char, text, self->reset_names)
	{
		const RangeVar *name = name_to_range_var(text);
		ScriptItem *item = script_find(&self->script, name->schemaname, name->relname);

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
	List *path = NIL;

	self->script.tokens = tokens_scan(&self->blame, text_expand(&self->blame, self->variables));
	script_parse(&self->script);
	foreach_ptr(ScriptItem, item, self->script.items)
		visit(self, item, &path);
	resolve_resets(self);
	foreach_ptr(ScriptItem, item, self->order)
		states = lappend(states, item_state_take(item));
	foreach_ptr(ScriptItem, item, self->order)
	{
		MemoryContextSwitchTo(item_context);
		deploy_item(self, item, list_nth(states, foreach_current_index(item)));
		self->blame.texts = NIL;
		MemoryContextSwitchTo(context);
		MemoryContextReset(item_context);
	}
	self->blame.offset = -1;
	report_orphans(self);
	if ((self->is_rolling_back = self->is_dry_run))
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("the dry run is over"));
}

/* Names are looked up in the schema first, and it need not exist yet. */
static char *
enter_schema(char *schema)
{
	List *path;

	if (schema != NULL)
	{
		role_set("search_path",
				 psprintf("%s%s%s", quote_identifier(schema), *namespace_search_path ? ", " : "",
						  namespace_search_path));
		return schema;
	}
	path = fetch_search_path(false);
	return path != NIL ? get_namespace_name(linitial_oid(path)) : NULL;
}

Datum
dlt_deploy(PG_FUNCTION_ARGS)
{
	Deployment self = {.blame = {arg_required_text(fcinfo, 0, "script")},
					   .pipeline = arg_label(fcinfo, 1, "pipeline"),
					   .variables = PG_ARGISNULL(3) ? NULL : PG_GETARG_JSONB_P(3),
					   .reset_names = arg_strings(fcinfo, 4, "reset"),
					   .is_dry_run = arg_bool(fcinfo, 5, false),
					   .result = (ReturnSetInfo *) fcinfo->resultinfo};
	int guc_level = NewGUCNestLevel();
	ErrorData *error;
	int offset;

	access_begin("deploy");
	if (self.variables != NULL && !JB_ROOT_IS_OBJECT(self.variables))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("variables must be an object"),
				errhint("Give it as in '{\"source\": \"raw.orders\"}'."));
	InitMaterializedSRF(fcinfo, 0);
	role_set("standard_conforming_strings", "on");
	self.script.schema = enter_schema(arg_label(fcinfo, 2, "schema"));
	error = attempt_anything(deploy, &self);
	AtEOXact_GUC(false, guc_level);
	if (error == NULL || self.is_rolling_back)
		return (Datum) 0;

	if ((offset = blame_offset(&self.blame, error)) >= 0)
	{
		const char *hint =
			self.script.tokens ? spark_hint(self.script.tokens, offset, error->sqlerrcode) : NULL;

		error->hint = hint ? pstrdup(hint) : error->hint;
		blame_place(&self.blame, offset, error);
	}
	ReThrowError(error);
	return (Datum) 0;
}
