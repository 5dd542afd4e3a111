/*
 * Working out a flow of apply_changes from a request: its options, keys and sequence.
 *
 * Nothing is stored here.  keyed.c then judges whether the draft fits the target.
 */
#include "postgres.h"

#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "catalog/definition.h"
#include "cdc/options.h"
#include "cdc/reading.h"
#include "cdc/snapshot_version.h"
#include "define/columns.h"
#include "define/keyed_draft.h"
#include "define/seeding.h"
#include "source/departures.h"
#include "source/message/identity.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"
#include "write/expressions.h"

/* Resolve the flow's lists of columns and the keys against the query's result. */
static void
draft_columns(KeyedDraft *draft, const Request *request, const Dataset *dataset, Flow *flow)
{
	List *old_except = flow->except_column_list;
	TupleDesc source;
	TupleDesc kept;

	if (request->sets_column_lists)
	{
		flow->column_list = request->column_list;
		flow->except_column_list = request->except_column_list;
	}
	if (flow->kind == FLOW_APPLY_CHANGES && flow->sequence_by == NULL)
		flow->except_column_list =
			reading_leave_out_added(request->query, flow->column_list, flow->except_column_list,
									list_concat_copy(request->keys, dataset->value_columns));
	source = query_result_desc(request->query);
	flow->column_list = columns_resolve(flow->column_list, source, "column_list");
	flow->except_column_list =
		columns_resolve_except(flow->except_column_list, old_except, source, "except_column_list");
	kept = options_kept_desc(flow, source);

	draft->keys = columns_resolve_sortable(request->keys, source, "keys");
	foreach_ptr(char, key, draft->keys)
	{
		if (column_index(kept, key) < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("key column \"%s\" must be among the columns that are kept", key),
					errhint("Change column_list or except_column_list."));
	}
	if (!draft->has_history)
		return;
	foreach_ptr(char, name, list_make2(START_COLUMN, END_COLUMN))
	{
		if (column_index(kept, name) >= 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" of the source has a name that history needs", name),
					errhint("Leave it out with except_column_list, or rename it in a query."));
	}
}

/* What the sequence of a stored flow is, if that reads messages. */
static MessageOrder
stored_order(const Flow *flow)
{
	const Query *query;
	TupleDesc result;

	if (flow->kind != FLOW_APPLY_CHANGES || flow->terms == NULL ||
		!OidIsValid(internal_relation(flow->definition)) ||
		!OidIsValid(internal_relation(flow->terms)))
		return ORDER_OTHER;
	query = definition_load(flow->definition);
	result = query_result_desc(query);
	return reading_message_rules(flow, messages_of_query(query), result,
								 options_load_expressions(flow, result))
		.order;
}

/* Are the query's streams all of CHANGES, or all of messages with their order and their deletes? */
static bool
knows_order(Query *query)
{
	List *streams = stream_find(query, NULL);
	List *messages = messages_find(query, streams);

	foreach_ptr(Stream, stream, streams)
	{
		const MessageStream *found = messages_of_stream(messages, stream);

		if (messages == NIL && stream->mode == STREAM_CHANGES)
			continue;
		if (found == NULL || !messages_have_deletes(found) ||
			(messages_own_order(found) != ORDER_SEQ && messages_own_order(found) != ORDER_POSITION))
			return false;
	}
	return true;
}

/* Does a condition over the old result read a column of read_kafka that the new one lacks? */
static bool
reads_dropped_column(Node *condition, TupleDesc old_result, TupleDesc result)
{
	bool reads_dropped = false;

	foreach_ptr(char, name, options_sequence_reads(list_make1(condition), old_result))
	{
		if (!message_has_column(name))
			return false;
		reads_dropped |= column_index(result, name) < 0;
	}
	return reads_dropped;
}

/*
 * A flow that goes over to its stream's order need no longer select the columns that the stream
 * adds.  The options that it had for them go, since the stream now says the same.
 */
static void
forget_stream_options(const Request *request, Flow *flow)
{
	TupleDesc old_result = query_result_desc(definition_load(flow->definition));
	TupleDesc result = query_result_desc(request->query);
	EventExpressions terms = options_load_expressions(flow, old_result);

	if (reads_dropped_column(terms.is_delete, old_result, result))
		flow->apply_as_deletes = NULL;
	if (reads_dropped_column(terms.is_truncate, old_result, result))
		flow->apply_as_truncates = NULL;
	foreach_ptr(char, name, column_names(old_result))
	{
		if (message_has_column(name) && column_index(result, name) < 0)
			flow->except_column_list = strings_remove(flow->except_column_list, name);
	}
}

/*
 * Decide the flow's sequence_by.  An empty one stands for the stream's own order.  A repeated call
 * that gives none keeps the old one, unless that was only a message's position in its stream.
 */
static void
draft_sequence(const KeyedDraft *draft, const Request *request, const Dataset *dataset, Flow *flow)
{
	bool had_position = flow->sequence_by != NULL && draft->old_order != ORDER_OTHER;

	if (request->sequence_by != NULL || request->sets_tests)
		flow->sequence_by = string_equal(request->sequence_by, "") ? NULL : request->sequence_by;
	else if (had_position && knows_order(request->query))
		flow->sequence_by = NULL;
	if (flow->sequence_by != NULL || flow->kind == FLOW_ONCE)
		return;
	if (!knows_order(request->query))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("cannot tell the order of the events for %s", dataset->name),
				errdetail("Only CHANGES and the messages of Kafka know their own order."),
				errhint("Give sequence_by, or SEQUENCE BY in a script. To mirror a table, read "
						"CHANGES(table)."));
	if (had_position)
		forget_stream_options(request, flow);
}

/*
 * The column that has the stream's own order.  The offsets that a target has stored cannot be
 * compared with Debezium's positions, so such a target goes on by _seq.
 */
static const char *
order_column(const KeyedDraft *draft, const Dataset *dataset, List *messages)
{
	bool has_positions = false;

	if (messages == NIL)
		return TIME_COLUMN;
	foreach_ptr(MessageStream, stream, messages)
	{
		if (stream->columns[ADDED_SEQ] < 0)
			return POSITION_COLUMN;
		has_positions |= messages_own_order(stream) == ORDER_POSITION;
	}
	if (has_positions && dataset->last_refresh != 0 &&
		(draft->old_order == ORDER_OFFSET || draft->old_order == ORDER_SEQ))
		return SEQ_COLUMN;
	return POSITION_COLUMN;
}

/* The name by which the flow's options may refer to a row of its query. */
const char *
keyed_source_alias(Query *query)
{
	List *streams = stream_find(query, NULL);
	const Stream *first = streams != NIL ? linitial(streams) : NULL;
	int item = query_sole_item(query);

	if (first != NULL)
		return stream_is_call(first) ? "source" : get_rel_name(first->relid);
	if (item != 0)
		return rt_fetch(item, query->rtable)->eref->aliasname;
	return "source";
}

/* Parse the sequence and the tests for deletes and truncates, and refuse what cannot work. */
static void
draft_events(KeyedDraft *draft, const Request *request, const Dataset *dataset, Flow *flow)
{
	TupleDesc source = query_result_desc(request->query);
	List *messages = messages_of_query(request->query);
	Bitmapset *keys = NULL;
	MessageRules rules;
	EventExpressions terms;

	if (request->apply_as_deletes != NULL || request->sets_tests)
		flow->apply_as_deletes = request->apply_as_deletes;
	if (request->apply_as_truncates != NULL || request->sets_tests)
		flow->apply_as_truncates = request->apply_as_truncates;
	if (request->ignore_null_updates != CHOICE_UNSET)
		flow->ignore_null_updates = request->ignore_null_updates == CHOICE_TRUE;
	terms = options_parse_expressions(flow, source, keyed_source_alias(request->query),
									  order_column(draft, dataset, messages));
	draft->sequence = terms.sequence;
	draft->has_positions = messages != NIL && flow->sequence_by == NULL;
	if (flow->kind == FLOW_ONCE && flow->sequence_by == NULL)
		draft->sequence = seeding_first_sequence(dataset);
	draft->sequence_by = flow->sequence_by;
	draft->terms = options_expressions_to_query(terms, source);
	if (reading_rules(flow, request->query, terms).follows_deletes)
		departures_refuse_unknown(request->query, draft->keys, dataset->name);
	if (messages == NIL)
		return;

	/* This refuses the names that a refresh will need. */
	(void) options_message_desc(source);
	rules = reading_message_rules(flow, messages, source, terms);
	reading_refuse_unknown_keys(flow, messages, source, rules, draft->keys, dataset->name);
	reading_refuse_narrow_tables(messages, rules, dataset->name);
	draft->order = rules.order;
	if (!rules.follows_deletes)
		return;
	foreach_ptr(char, key, draft->keys)
		keys = bms_add_member(keys, column_index(source, key));
	foreach_ptr(MessageStream, stream, messages)
		identity_refuse_bare_key(stream, keys, dataset->name);
}

static void
draft_snapshots(KeyedDraft *draft, const Request *request, Flow *flow)
{
	flow->apply_as_deletes = flow->apply_as_truncates = NULL;
	flow->ignore_null_updates = false;
	if (request->sequence_by != NULL)
		flow->sequence_by = request->sequence_by;
	if (flow->sequence_by != NULL)
		draft->terms = expressions_parse_over(flow->sequence_by, request->query,
											  keyed_source_alias(request->query));
	draft->sequence = list_make1(snapshot_version_expression(draft->terms));
	options_require_order("version", flow->sequence_by, linitial(draft->sequence));
}

/* Would the flow make other rows of its tables than the one that it replaces? */
static bool
changes_rows(const Flow *old, const Flow *flow, const Query *query)
{
	return !definition_equals(old->definition, query) ||
		   !strings_equal(column_names(options_kept_desc(old, query_result_desc(query))),
						  column_names(options_kept_desc(flow, query_result_desc(query)))) ||
		   !string_equal(old->apply_as_deletes, flow->apply_as_deletes);
}

/*
 * Work out what a request wants of its target, and set the options of the flow.  The flow starts
 * with those of old_flow, unless that is NULL.
 */
KeyedDraft *
keyed_draft(const Request *request, const Dataset *dataset, Flow *flow, const Flow *old_flow,
			List *other_flows)
{
	KeyedDraft *draft = palloc0(sizeof(KeyedDraft));
	Flow old = old_flow != NULL ? *old_flow : *flow;

	draft->takes_events = flow->kind != FLOW_SNAPSHOT;
	draft->has_history = request->scd_type != 0 ? request->scd_type == 2 : dataset->has_history;
	foreach_ptr(Flow, other, other_flows)
	{
		if (!draft->takes_events || other->kind == FLOW_SNAPSHOT)
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("a flow of snapshots cannot share %s with another flow", dataset->name),
					errdetail("It has flow \"%s\", and a snapshot stands for all of its rows.",
							  other->name),
					errhint("Use another target, or join the snapshots with UNION ALL."));
	}
	if (!draft->has_history && (request->track_list != NIL || request->track_except_list != NIL))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot track columns of %s, which keeps no history", dataset->name),
				errhint("Add stored_as_scd_type => 2."));

	flow->except_column_list = list_copy(flow->except_column_list);
	foreach_ptr(char, name, reading_added_columns(&old))
		flow->except_column_list = strings_remove(flow->except_column_list, name);
	draft->old_order = stored_order(&old);
	if (draft->takes_events)
		draft_sequence(draft, request, dataset, flow);
	draft_columns(draft, request, dataset, flow);
	if (draft->takes_events)
		draft_events(draft, request, dataset, flow);
	else
		draft_snapshots(draft, request, flow);
	if (draft->takes_events)
		seeding_check_order(dataset, lcons(flow, list_copy(other_flows)));
	flow->must_reread |= old.is_exact && changes_rows(&old, flow, request->query);
	if (list_length(draft->keys) + (draft->has_history ? list_length(draft->sequence) : 0) >
			INDEX_MAX_KEYS ||
		list_length(draft->sequence) > INDEX_MAX_KEYS)
		ereport(
			ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
			errmsg("the keys and the sequence of %s have too many parts", dataset->name),
			errhint("Each can have at most %d, and in a history both together.", INDEX_MAX_KEYS));
	return draft;
}
