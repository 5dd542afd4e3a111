/*
 * Defining expectations.
 *
 * A condition is bound to its columns as soon as the dataset has any.  On a streaming table a new
 * or changed one applies to new rows.  On a view it describes the whole result, so the view is
 * rebuilt.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/event.h"
#include "define/common.h"
#include "define/drop.h"
#include "define/expect.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"
#include "write/expressions.h"

CHECKED_FUNCTION_INFO_V1(dlt_expect);
CHECKED_FUNCTION_INFO_V1(dlt_expect_or_drop);
CHECKED_FUNCTION_INFO_V1(dlt_expect_or_quarantine);
CHECKED_FUNCTION_INFO_V1(dlt_expect_or_fail);
CHECKED_FUNCTION_INFO_V1(dlt_drop_expectation);

/* What conditions may read: the table's columns, and before them those of incoming events. */
static TupleDesc
checked_row(const Dataset *dataset)
{
	TupleDesc row = CreateTemplateTupleDesc(0);

	if (dataset->kind == DATASET_KEYED)
	{
		foreach_ptr(Flow, flow, flow_list(dataset->id))
			row = columns_merge(row, query_result_desc(definition_load(flow->definition)));
	}
	return columns_merge(row, relation_columns(dataset->relid));
}

/* Store the condition as it reads against this row, and return whether that is a change. */
static bool
bind_condition(const Dataset *dataset, Expectation *expectation, TupleDesc row)
{
	Node *condition = expressions_parse_condition(
		expectation->condition, row->natts > 0 ? row : NULL, get_rel_name(dataset->relid));
	Query *query;

	if (condition == NULL)
		return false;
	query = expressions_to_query(list_make1(condition), row);
	if (definition_equals(expectation->definition, query))
		return false;
	definition_drop(expectation->definition);
	expectation->definition =
		definition_store(dataset, psprintf("expectation_%d", expectation->id), query);
	return true;
}

/* Does the row still have each column that the stored condition reads, with the same type? */
static bool
still_fits(const Expectation *expectation, TupleDesc row)
{
	Query *query = expectation->definition ? definition_load(expectation->definition) : NULL;

	if (query == NULL)
		return false;
	foreach_node(Var, var, pull_var_clause((Node *) query->targetList, 0))
	{
		int index = column_index(row, list_nth(expressions_columns(query), var->varattno - 1));

		if (index < 0 || TupleDescAttr(row, index)->atttypid != var->vartype)
			return false;
	}
	return true;
}

static void
name_expectation(void *arg)
{
	errcontext("expectation \"%s\", which must be changed or dropped first",
			   ((Expectation *) arg)->name);
}

/* Bind again the conditions that no longer fit, after a change of the dataset's columns. */
void
expect_rebind_all(const Dataset *dataset)
{
	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
	{
		ErrorContextCallback callback = {error_context_stack, name_expectation, expectation};
		TupleDesc row = checked_row(dataset);

		if (still_fits(expectation, row))
			continue;
		error_context_stack = &callback;
		(void) bind_condition(dataset, expectation, row);
		error_context_stack = callback.previous;
		expectation_save(expectation);
	}
}

static Expectation *
find(const Dataset *dataset, const char *name)
{
	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
	{
		if (strcmp(expectation->name, name) == 0)
			return expectation;
	}
	return NULL;
}

static void
settle(Dataset *dataset, const char *name, const char *verb)
{
	SavedRole saved;

	dataset->signature = NULL;
	role_enter(dataset->owner, role_current_settings(), &saved);
	define_settle(dataset);
	role_leave(&saved);
	event_add(NULL, dataset, "info", "changed", psprintf("expectation \"%s\" was %s", name, verb),
			  NULL);
}

/* Both kinds of function start with these two arguments. */
static Dataset *
open_arguments(FunctionCallInfo fcinfo, char **name)
{
	Dataset *dataset;

	access_begin(get_func_name(fcinfo->flinfo->fn_oid));
	arg_require(fcinfo, 1, "name");
	*name = arg_label(fcinfo, 1, "name");
	dataset = access_open(arg_required_text(fcinfo, 0, "dataset"));
	access_refuse_delivering(dataset, "check");
	return dataset;
}

/* Add an expectation, or replace the one of that name.  The caller has locked the dataset. */
void
expect_set(Dataset *dataset, char *name, ExpectAction action, char *condition)
{
	Expectation *old = find(dataset, name);
	Expectation new = {.dataset_id = dataset->id, .name = name};
	bool is_changed;

	if (old != NULL)
		new = *old;
	else
		new.id = object_next_id();
	new.action = action;
	new.condition = condition;
	is_changed = bind_condition(dataset, &new, checked_row(dataset));
	if (is_changed)
		new.passed = new.failed = 0;
	is_changed |= old == NULL || old->action != action;
	if (is_changed || strcmp(old->condition, new.condition) != 0)
		expectation_save(&new);
	if (is_changed)
		settle(dataset, name, "set");
}

static Datum
expect(FunctionCallInfo fcinfo, ExpectAction action)
{
	char *name;
	Dataset *dataset = open_arguments(fcinfo, &name);

	expect_set(dataset, name, action, arg_required_text(fcinfo, 2, "condition"));
	PG_RETURN_VOID();
}

Datum
dlt_expect(PG_FUNCTION_ARGS)
{
	return expect(fcinfo, EXPECT_WARN);
}

Datum
dlt_expect_or_drop(PG_FUNCTION_ARGS)
{
	return expect(fcinfo, EXPECT_DROP);
}

Datum
dlt_expect_or_quarantine(PG_FUNCTION_ARGS)
{
	return expect(fcinfo, EXPECT_QUARANTINE);
}

Datum
dlt_expect_or_fail(PG_FUNCTION_ARGS)
{
	return expect(fcinfo, EXPECT_FAIL);
}

Datum
dlt_drop_expectation(PG_FUNCTION_ARGS)
{
	char *name;
	Dataset *dataset = open_arguments(fcinfo, &name);
	Expectation *expectation = find(dataset, name);

	if (expectation == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("expectation \"%s\" of %s does not exist", name, dataset->name),
				errhint("The view dlt.expectations lists them."));
	drop_expectation(expectation);
	settle(dataset, name, "dropped");
	PG_RETURN_VOID();
}
