/*
 * dlt.deploy(): applying a script's items, each after those that it reads.
 *
 * What was done to an item is told by comparing its state before and after, so a dry run goes
 * through the same steps and is rolled back; util/dry_run.c keeps it out of everyone's way.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/access.h"
#include "define/gaps.h"
#include "define/reset.h"
#include "define/succession.h"
#include "pipeline/loss.h"
#include "refresh/fill.h"
#include "script/apply.h"
#include "script/digest.h"
#include "script/load.h"
#include "script/release.h"
#include "script/state.h"
#include "script/view.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/errors.h"
#include "util/extension.h"
#include "util/locks.h"
#include "util/names.h"
#include "util/relation.h"

typedef struct Deployment
{
	Script *script;
	List *reset_names;
	List *keep_names;
	bool is_dry_run;
	ReturnSetInfo *result;

	ScriptItem *item; /* that is being applied */
	bool is_rolling_back;
} Deployment;

CHECKED_FUNCTION_INFO_V1(dlt_deploy);

static void
put_row(const Deployment *self, const char *name, ItemChange change)
{
	Datum values[] = {CStringGetTextDatum(name), CStringGetTextDatum(change.action),
					  CStringGetTextDatum(change.reason ? change.reason : ""),
					  change.changed != NIL ? strings_to_array(change.changed) : (Datum) 0,
					  BoolGetDatum(change.rebuilds)};
	bool nulls[] = {false, false, change.reason == NULL, change.changed == NIL, false};

	/* dlt.deploy has only the first three of these columns, and dlt_internal.deploy has all. */
	tuplestore_putvalues(self->result->setResult, self->result->setDesc, values, nulls);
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
		apply_dataset(self->script, self->item);
	AtEOXact_GUC(false, guc_level);
}

/*
 * If the error says that a column is in use, detach the readers that the script has yet to replace.
 * Returns whether there were any, so that the item is worth trying again.
 */
static bool
clear_the_way(const Deployment *self, const ErrorData *error)
{
	AttrNumber column;

	if (error->sqlerrcode != ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST || error->column_name == NULL)
		return false;
	column = get_attnum(apply_find_relation(self->item), error->column_name);
	return column != InvalidAttrNumber && release_readers(self->script, self->item, column);
}

static void
deploy_item(Deployment *self, ScriptItem *item, const ItemState *before)
{
	const ItemState *after;
	ErrorData *error;

	self->item = item;
	while ((error = attempt_anything(apply_item, self)) != NULL)
	{
		if (!clear_the_way(self, error))
			ReThrowError(error);
	}
	item->is_done = true;
	digest_record(self->script, item);
	after = item_state_take(item);
	item->is_emptied = item_state_is_emptied(before, after);
	put_row(self, item->qualified, item_state_compare(before, after));
}

static void
report_orphans(const Deployment *self)
{
	List *pipelines = self->script->pipelines;
	Bitmapset *named = NULL;

	foreach_ptr(ScriptItem, item, self->script->order)
	{
		const Dataset *dataset = apply_find_dataset(item);

		if (dataset == NULL)
			continue;
		named = bms_add_member(named, dataset->id);
		if (item->section->pipeline == NULL && item->kind != ITEM_TARGET)
			pipelines = strings_add(pipelines, dataset_pipeline(dataset));
	}
	foreach_ptr(Dataset, dataset, access_visible_datasets())
	{
		if (!bms_is_member(dataset->id, named) &&
			strings_contain(pipelines, dataset_pipeline(dataset)))
			put_row(self, dataset->name,
					(ItemChange){"orphan", psprintf("it is in pipeline %s, but not in the script",
													dataset_pipeline(dataset))});
	}
}

/* The dataset of that name in any of the script's schemas, or NULL. */
static ScriptItem *
find_anywhere(const Script *script, const char *name, const char *argument)
{
	ScriptItem *found = NULL;

	foreach_ptr(ScriptItem, item, script->order)
	{
		if (strcmp(item->name, name) != 0)
			continue;
		if (found != NULL)
			ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_ALIAS),
					errmsg("dataset \"%s\" named in %s is ambiguous", name, argument),
					errhint("Write %s or %s.", found->qualified, item->qualified));
		found = item;
	}
	return found;
}

static ScriptItem *
find_named(const Script *script, const char *text, const char *argument)
{
	const RangeVar *name = name_to_range_var(text);
	const char *schema = name->schemaname ? name->schemaname : script->section->schema;
	ScriptItem *item = script_find(script, schema, name->relname);

	if (item == NULL && name->schemaname == NULL)
		item = find_anywhere(script, name->relname, argument);
	if (item == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("dataset \"%s\" named in %s is not in the script", text, argument));
	return item;
}

/* What a reset would lose is judged now, while the flows and their sources are as they were. */
static void
mark_named_items(const Deployment *self)
{
	Script *script = self->script;

	foreach_ptr(char, text, self->keep_names)
		find_named(script, text, "keep_rows")->keeps_rows = true;
	foreach_ptr(char, text, self->reset_names)
	{
		ScriptItem *item = find_named(script, text, "reset");
		const Dataset *dataset = apply_find_dataset(item);

		item->may_reset = true;
		if (dataset != NULL && !script->allows_loss)
			item->loss = loss_find(access_lock(dataset), NIL);
	}
}

/* Apply all items in dependency order.  This runs in a subtransaction. */
static void
deploy(void *arg)
{
	Deployment *self = arg;
	MemoryContext context = CurrentMemoryContext;
	MemoryContext item_context = AllocSetContextCreate(context, "dlt item", ALLOCSET_DEFAULT_SIZES);
	ErrorContextCallback callback = {error_context_stack, locks_explain_error};
	List *states = NIL;

	succession_settle_own();
	if (self->is_dry_run)
		dry_run_begin();
	script_load(self->script);
	locks_expect_datasets(list_length(self->script->order));
	error_context_stack = &callback;
	mark_named_items(self);
	foreach_ptr(ScriptItem, item, self->script->order)
		states = lappend(states, item_state_take(item));
	foreach_ptr(ScriptItem, item, self->script->order)
	{
		MemoryContextSwitchTo(item_context);
		deploy_item(self, item, list_nth(states, foreach_current_index(item)));
		self->script->blame.texts = NIL;
		MemoryContextSwitchTo(context);
		MemoryContextReset(item_context);
		if (item->is_emptied)
			self->script->emptied = lappend_oid(self->script->emptied, apply_find_relation(item));
	}
	self->script->blame.offset = -1;
	report_orphans(self);
	error_context_stack = callback.previous;

	/* Only an error rolls the subtransaction back.  deploy_once() swallows this one. */
	self->is_rolling_back = self->is_dry_run;
	if (self->is_rolling_back)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("the dry run is over"));
}

static Datum
deploy_once(FunctionCallInfo fcinfo)
{
	Deployment self = {.script = script_from_arguments(fcinfo, "deploy"),
					   .reset_names = arg_strings(fcinfo, 4, "reset"),
					   .is_dry_run = arg_bool(fcinfo, 5, false),
					   .keep_names = arg_strings(fcinfo, 7, "keep_rows"),
					   .result = (ReturnSetInfo *) fcinfo->resultinfo};
	ErrorData *error;

	self.script->allows_loss = arg_bool(fcinfo, 6, false);
	error = attempt_anything(deploy, &self);
	if (error != NULL && !self.is_rolling_back)
		script_rethrow(self.script, error);
	if (self.is_dry_run)
		(void) gaps_end();

	/* What dlt_internal.deploy resets is filled with the rest, so that no reader sees it empty. */
	else if (PG_NARGS() > 8 && !PG_ARGISNULL(8))
		(void) reset_selected(arg_text(fcinfo, 8), self.script->allows_loss);
	return (Datum) 0;
}

Datum
dlt_deploy(PG_FUNCTION_ARGS)
{
	DEFINE_AND_FILL(fcinfo);
	return deploy_once(fcinfo);
}
