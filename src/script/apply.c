/*
 * Making one dataset what a script says of it.
 *
 * A declaration is whole: what it leaves out goes back to its default, and the dataset's other
 * flows and expectations are dropped.  A dataset that only has flows in the script keeps all else.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "catalog/source.h"
#include "cdc/reading.h"
#include "define/columns.h"
#include "define/common.h"
#include "define/define.h"
#include "define/drop.h"
#include "define/expect.h"
#include "define/expiry.h"
#include "define/lost.h"
#include "define/swap.h"
#include "pipeline/plan.h"
#include "script/apply.h"
#include "script/load.h"
#include "script/render.h"
#include "source/stream.h"
#include "source/syntax.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"

/* The relation that has the item's name, or InvalidOid. */
Oid
apply_find_relation(const ScriptItem *item)
{
	return get_relname_relid(item->name, get_namespace_oid(item->schema, true));
}

Dataset *
apply_find_dataset(const ScriptItem *item)
{
	return define_find(makeRangeVar(item->schema, item->name, -1));
}

static bool
is_empty(Span span)
{
	return span.first == span.end;
}

static void
add_column(Text *text, Script *script, const char *name, const ScriptColumn *column,
		   TupleDesc given)
{
	int index = column_index(given, name);
	int origin = column ? token_origin(script->tokens, column->token) : script->blame.offset;

	text_add(text, psprintf("%s%s ", text->bytes.len > 0 ? ", " : "", quote_identifier(name)),
			 origin);
	if (column != NULL && !is_empty(column->type))
		render_into(text, script, column->type);
	else if (index >= 0)
	{
		Form_pg_attribute from = TupleDescAttr(given, index);

		text_add(text, column_type_sql(from->atttypid, from->atttypmod, from->attcollation),
				 origin);
	}
	else
	{
		script->blame.offset = origin;
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("column \"%s\" has no type, and the query gives no column of that name", name),
			errhint("Give it a type, or name a column of the query so with AS."));
	}
	if (column == NULL || is_empty(column->constraints))
		return;
	text_add(text, " ", origin);
	render_into(text, script, column->constraints);
}

static const ScriptColumn *
find_column(const ScriptItem *item, const char *name)
{
	foreach_ptr(ScriptColumn, column, item->columns)
	{
		if (strcmp(column->name, name) == 0)
			return column;
	}
	return NULL;
}

/*
 * The text for a request's columns, or NULL if the query's will do.  A list in which each column
 * has a type is complete.  Any other list only adds to what the flows give.
 */
static char *
declare_columns(Script *script, const ScriptItem *item, TupleDesc given)
{
	bool is_complete = item->columns != NIL;
	bool is_needed = false;
	Text *text = text_create();

	foreach_ptr(ScriptColumn, column, item->columns)
	{
		is_complete &= !is_empty(column->type);
		is_needed |= !is_empty(column->type) || !is_empty(column->constraints) ||
					 column_index(given, column->name) < 0;
	}
	if (!is_needed && item->constraints == NIL)
		return NULL;
	if (!is_complete)
	{
		foreach_ptr(char, name, column_names(given))
			add_column(text, script, name, find_column(item, name), given);
	}
	foreach_ptr(ScriptColumn, column, item->columns)
	{
		if (is_complete || column_index(given, column->name) < 0)
			add_column(text, script, column->name, column, given);
	}
	foreach_ptr(Span, constraint, item->constraints)
	{
		text_add(text, text->bytes.len > 0 ? ", " : "",
				 token_origin(script->tokens, constraint->first));
		render_into(text, script, *constraint);
	}
	return render_finish(script, text);
}

static bool
is_same_flow(const ScriptItem *item, const ScriptFlow *flow, const Flow *stored)
{
	return (flow->name == NULL && stored->is_default) ||
		   strcmp(flow->name ? flow->name : item->name, stored->name) == 0;
}

/* A flow that has the table's name keeps its position when it loses its CREATE FLOW. */
static char *
flow_name(const ScriptItem *item, const ScriptFlow *flow, const Dataset *old)
{
	if (old == NULL || item->kind == ITEM_MATERIALIZED_VIEW)
		return flow->name;
	foreach_ptr(Flow, stored, flow_list(old->id))
	{
		if (!stored->is_default && is_same_flow(item, flow, stored))
			return stored->name;
	}
	return flow->name;
}

/* The request for one flow of an item.  If the flow is NULL, it is for the table alone. */
static Request *
flow_request(Script *script, const ScriptItem *item, const ScriptFlow *flow, const Dataset *old)
{
	Request *request = palloc0(sizeof(Request));

	if (flow != NULL && flow->applies_changes)
	{
		*request = flow->options;
		request->sequence_by = render_expression(script, flow->sequence);
		request->apply_as_deletes = render_expression(script, flow->deletes);
		request->apply_as_truncates = render_expression(script, flow->truncates);
		request->sets_tests = request->sets_column_lists = request->sets_track_lists = true;
	}
	request->name = item->qualified;
	request->reset = item->may_reset;
	if (item->kind == ITEM_MATERIALIZED_VIEW)
		request->kind = DATASET_VIEW;
	else
		request->kind = flow && flow->applies_changes ? DATASET_KEYED : DATASET_APPEND;
	if (flow == NULL)
		return request;
	script_blame(script, flow->statement.first);
	request->flow_name = flow_name(item, flow, old);
	request->once = flow->is_once ? CHOICE_TRUE : CHOICE_FALSE;
	script_enter(script, flow->section);
	request->query_text = render_flow(script, flow);
	request->query = syntax_analyze(request->query_text, request_find_previous(request));
	if (flow->applies_changes && request->sequence_by == NULL)
		request->except_column_list = reading_leave_out_added(
			request->query, request->column_list, request->except_column_list,
			list_concat_copy(request->keys, old ? old->value_columns : NIL));
	return request;
}

/* Add the item's columns and options to the first of its requests. */
static void
add_declaration(List *requests, Script *script, const ScriptItem *item, const Dataset *old)
{
	const Request *options = &item->options;
	Request *request = linitial(requests);
	TupleDesc given = columns_of_requests(NULL, request->query ? requests : NIL);

	request->columns = declare_columns(script, item, given);
	if (request->columns == NULL && old != NULL && old->columns != NULL)
		request->columns = "";
	request->comment = options->comment ? options->comment : "";
	request->allow_reset = options->allow_reset == CHOICE_FALSE ? CHOICE_FALSE : CHOICE_TRUE;
	request->adds_columns = options->adds_columns == CHOICE_TRUE ? CHOICE_TRUE : CHOICE_FALSE;
	request->policy = options->policy ? options->policy : POLICY_AUTO;
	request->sets_cluster_by = true;
	request->cluster_by = request->query ? options->cluster_by : NIL;
	request->clusters_for_readers = options->clusters_for_readers;
	if (request->kind == DATASET_APPEND)
		request->partition_by = options->partition_by;
	else if (options->partition_by != NULL && options->cluster_by == NIL)
		request->cluster_by = list_make1(pstrdup(options->partition_by));
}

bool
apply_declares_flow(const ScriptItem *item, const Flow *stored)
{
	foreach_ptr(ScriptFlow, flow, item->flows)
	{
		if (is_same_flow(item, flow, stored))
			return true;
	}
	return false;
}

static bool
declares_rule(const Script *script, const ScriptItem *item, const Expectation *stored)
{
	foreach_ptr(ScriptRule, rule, item->rules)
	{
		if (strcmp(rule->name, stored->name) == 0)
			return strcmp(render_expression(script, rule->condition), stored->condition) == 0;
	}
	return false;
}

/*
 * Drop the flows and expectations that the script no longer has.  They go first, since they may use
 * what the new definition does away with.
 */
static void
drop_undeclared(const Script *script, const ScriptItem *item, Dataset *dataset)
{
	bool has_changed = dataset->lost != NULL && lost_accept(dataset, NULL);

	if (dataset_is_streaming(dataset) && item->kind == ITEM_STREAMING_TABLE)
	{
		foreach_ptr(Flow, flow, flow_list(dataset->id))
		{
			if (apply_declares_flow(item, flow))
				continue;
			drop_flow_keeping_rows(dataset, flow);
			has_changed = true;
		}
	}
	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
	{
		if (declares_rule(script, item, expectation))
			continue;
		drop_expectation(expectation);
		has_changed = true;
	}
	if (has_changed)
		plan_redefine(dataset);

	/* A retention that was set by hand stays, unless the script has one of its own. */
	if ((dataset->retention_is_declared || item->retention_keep != NULL) &&
		!string_equal(dataset->retention_column, item->retention_column))
		expiry_set(dataset, NULL, NULL, true);
}

void
apply_comment(Oid relid, AttrNumber column, const char *comment)
{
	if (!string_equal(comment, GetComment(relid, RelationRelationId, column)))
		CreateComments(relid, RelationRelationId, column, comment);
}

static void
finish_declaration(Script *script, const ScriptItem *item, Oid relid)
{
	script_enter(script, item->section);
	foreach_ptr(ScriptColumn, column, item->columns)
	{
		AttrNumber number = get_attnum(relid, column->name);

		if (number > 0)
			apply_comment(relid, number, column->comment);
	}
	foreach_ptr(ScriptRule, rule, item->rules)
	{
		script_blame(script, rule->condition.first);
		expect_set(dataset_by_relid(relid), rule->name, rule->action,
				   render_expression(script, rule->condition));
	}
	if (item->retention_keep != NULL)
	{
		script_blame(script, item->statement.first);
		expiry_set(dataset_by_relid(relid), item->retention_column, item->retention_keep, true);
	}
}

/* Has the flow begun to read a stream that cannot go on, since the script has reset its table? */
static Obstacle *
find_broken_stream(const Script *script, const Request *request, const Dataset *old)
{
	const Flow *flow = request->query ? request_find_flow(old, request) : NULL;

	if (flow == NULL)
		return NULL;
	foreach_ptr(Stream, stream, stream_find(request->query, NULL))
	{
		const Source *source;
		const Reader *reader;

		if (stream->mode == STREAM_CHANGES || !list_member_oid(script->emptied, stream->relid))
			continue;
		source = source_by_relid(stream->relid);
		reader = source ? reader_get(flow->id, source->id) : NULL;
		if (reader != NULL && reader->started)
		{
			Obstacle *obstacle = palloc0(sizeof(Obstacle));

			obstacle->change = psprintf("restart its stream of %s, which is being reset",
										relation_name(stream->relid));
			return obstacle;
		}
	}
	return NULL;
}

/* The stored flows that the script changes or drops. */
static List *
replaced_flows(const ScriptItem *item, const Dataset *old)
{
	List *flows = NIL;

	foreach_ptr(Flow, flow, flow_list(old->id))
	{
		if (item->kind != ITEM_TARGET || apply_declares_flow(item, flow))
			flows = lappend(flows, flow);
	}
	return flows;
}

/*
 * Tell the requests what a reset would lose.  A request could not work that out by itself, since
 * some old flows are gone when its turn comes.
 */
static void
judge_loss(const Script *script, const ScriptItem *item, const Dataset *old, List *requests)
{
	const char *loss = item->loss;

	if (loss == NULL && old != NULL && item->may_reset && !script->allows_loss)
		loss = swap_find_loss(old, replaced_flows(item, old), requests);
	foreach_ptr(Request, request, requests)
	{
		request->loss = loss;
		request->allow_loss = script->allows_loss || (item->may_reset && loss == NULL);
	}
}

/* An item's requests: one for each flow, or just one if it has no flow. */
static List *
draft_requests(Script *script, const ScriptItem *item, const Dataset *old)
{
	List *requests = NIL;
	Request *first;

	foreach_ptr(ScriptFlow, flow, item->flows ? item->flows : list_make1(NULL))
	{
		Request *request = flow_request(script, item, flow, old);

		requests = lappend(requests, request);
		first = linitial(requests);
		if (request->kind != first->kind)
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("%s cannot have both AUTO CDC and other flows", item->qualified),
					errhint("Append to another table, and make that a source of AUTO CDC."));
		request->pipeline =
			item->kind != ITEM_TARGET || old == NULL ? item->section->pipeline : NULL;
		request->how_to_reset = "name it in the argument reset";
		request->must_exist = request->kind == DATASET_APPEND && request->flow_name != NULL &&
							  (request != first || (item->kind == ITEM_TARGET && old != NULL));
		request->how_to_keep = "name it in the argument keep_rows";
		request->keep_rows = item->keeps_rows;
		if (first->obstacle == NULL)
			first->obstacle = find_broken_stream(script, request, old);
	}
	first = linitial(requests);
	if (item->kind == ITEM_STREAMING_TABLE && item->flows != NIL)
	{
		TupleDesc shape =
			columns_of_requests(old && old->kind == first->kind ? old : NULL, requests);

		foreach_ptr(Request, request, requests)
		{
			request->shape = shape;
			request->order = column_names(columns_of_requests(NULL, requests));
		}
		first->precedes_all_others = true;
	}
	if (first->obstacle == NULL && old != NULL)
		first->obstacle = swap_find_obstacle(old, replaced_flows(item, old), requests);
	judge_loss(script, item, old, requests);
	return requests;
}

void
apply_dataset(Script *script, const ScriptItem *item)
{
	Dataset *old = apply_find_dataset(item);
	Oid relid = InvalidOid;
	List *requests;

	script_blame(script, item->statement.first);
	script_enter(script, item->section);
	if (old != NULL)
	{
		old = access_lock(old);
		access_refuse_delivering(old, "redefine");
	}
	requests = draft_requests(script, item, old);
	if (old != NULL && item->kind != ITEM_TARGET)
	{
		script_blame(script, item->statement.first);
		script_enter(script, item->section);
		drop_undeclared(script, item, old);
	}
	foreach_ptr(Request, request, requests)
	{
		int index = foreach_current_index(request);
		const ScriptFlow *flow = item->flows ? list_nth(item->flows, index) : NULL;

		script_blame(script, flow ? flow->statement.first : item->statement.first);
		script_enter(script, flow ? flow->section : item->section);
		if (index == 0 && item->kind != ITEM_TARGET)
			add_declaration(requests, script, item, old);
		relid = define_dataset(request);
	}
	finish_declaration(script, item, relid);
}
