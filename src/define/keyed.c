/*
 * The part of a definition that only a target of apply_changes has.
 *
 * The keys, the type of the sequence, the SCD type and the tracked columns belong to the target,
 * and so hold for all of its flows.  The other options belong to each flow.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/definition.h"
#include "cdc/ledger.h"
#include "cdc/options.h"
#include "cdc/reading.h"
#include "cdc/snapshot_version.h"
#include "define/columns.h"
#include "define/keyed.h"
#include "source/departures.h"
#include "source/identity.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"
#include "write/expressions.h"

static void
draft_columns(KeyedDraft *draft, const Request *request, const Dataset *dataset, Flow *flow)
{
	TupleDesc source;
	TupleDesc kept;

	if (request->sets_column_lists)
	{
		flow->column_list = request->column_list;
		flow->except_column_list = request->except_column_list;
	}
	if (draft->takes_events && flow->sequence_by == NULL)
		flow->except_column_list =
			reading_leave_out_added(request->query, flow->column_list, flow->except_column_list,
									list_concat_copy(request->keys, dataset->value_columns));
	source = query_result_desc(request->query);
	flow->column_list = columns_resolve(flow->column_list, source, "column_list");
	flow->except_column_list =
		columns_resolve(flow->except_column_list, source, "except_column_list");
	kept = options_kept_desc(flow, source);

	draft->keys = columns_resolve_sortable(request->keys, source, "keys");
	foreach_ptr(char, key, draft->keys)
	{
		if (column_index(kept, key) < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("key column \"%s\" must be among the columns that are kept", key),
					errhint("Change column_list or except_column_list."));
	}
	foreach_ptr(char, name, draft->has_history ? list_make2(START_COLUMN, END_COLUMN) : NIL)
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
								 options_load_terms(flow, result))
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
	EventExpressions terms = options_load_terms(flow, old_result);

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
 * An empty sequence stands for the stream's.  A repeated call keeps one that it leaves out, unless
 * that only said where a message is in its stream.
 */
static void
draft_sequence(const KeyedDraft *draft, const Request *request, const Dataset *dataset, Flow *flow)
{
	bool had_position = flow->sequence_by != NULL && draft->old_order != ORDER_OTHER;

	if (request->sequence_by != NULL || request->sets_tests)
		flow->sequence_by = string_equal(request->sequence_by, "") ? NULL : request->sequence_by;
	else if (had_position && knows_order(request->query))
		flow->sequence_by = NULL;
	if (flow->sequence_by != NULL)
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

static void
draft_events(KeyedDraft *draft, const Request *request, const Dataset *dataset, Flow *flow)
{
	TupleDesc source = query_result_desc(request->query);
	const Stream *first_stream = linitial(stream_find(request->query, NULL));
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
	terms = options_parse_terms(
		flow, source, stream_is_call(first_stream) ? "source" : get_rel_name(first_stream->relid),
		order_column(draft, dataset, messages));
	draft->sequence = terms.sequence;
	draft->terms = options_terms_to_query(terms, source);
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
	List *tables = request->query->rtable;

	flow->apply_as_deletes = flow->apply_as_truncates = NULL;
	flow->ignore_null_updates = false;
	if (request->sequence_by != NULL)
		flow->sequence_by = request->sequence_by;
	if (flow->sequence_by != NULL)
		draft->terms = expressions_parse_over(
			flow->sequence_by, request->query,
			list_length(tables) == 1 ? linitial_node(RangeTblEntry, tables)->eref->aliasname :
									   "source");
	draft->sequence = list_make1(snapshot_version_term(draft->terms));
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

/* Also sets the options of the flow, which starts with those of old_flow unless that is NULL. */
KeyedDraft *
keyed_draft(const Request *request, const Dataset *dataset, Flow *flow, const Flow *old_flow,
			List *other_flows)
{
	KeyedDraft *draft = palloc0(sizeof(KeyedDraft));
	Flow old = old_flow != NULL ? *old_flow : *flow;

	draft->takes_events = flow->kind == FLOW_APPLY_CHANGES;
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

/* Can a part of a sequence be stored as this type, with its order kept? */
static bool
term_fits(Node *term, Oid type, bool is_clock)
{
	Oid given = exprType(term);

	if (is_clock || type == FLOAT4OID || type == FLOAT8OID)
		return getBaseType(type) == getBaseType(given);
	return can_coerce_type(1, &given, &type, COERCION_IMPLICIT);
}

static bool
sequence_fits(const KeyedDraft *draft, const Dataset *dataset)
{
	TupleDesc stored = ledger_sequence_desc(dataset);
	bool fits = list_length(draft->sequence) == stored->natts;

	for (int i = 0; fits && i < stored->natts; i++)
		fits = term_fits(list_nth(draft->sequence, i), TupleDescAttr(stored, i)->atttypid,
						 draft->terms == NULL);
	return fits;
}

bool
keyed_keeps_primary_key(const KeyedDraft *draft, const Dataset *dataset)
{
	return strings_same_set(draft->keys, dataset->keys) &&
		   draft->has_history == dataset->has_history;
}

/* What the draft would change that all flows of the target share, as a phrase; or NULL. */
char *
keyed_describe_misfit(const KeyedDraft *draft, const Dataset *dataset)
{
	if (dataset->keys == NIL)
		return NULL;
	if (!strings_same_set(draft->keys, dataset->keys))
		return "change its keys";
	if (draft->has_history != dataset->has_history)
		return "change its SCD type";
	if (!ledger_is_started(dataset) && relation_is_empty(dataset->relid))
		return NULL;
	if (!sequence_fits(draft, dataset))
		return "change the type of its sequence";
	return NULL;
}

/* Can the draft's sequence be compared with those that the old flow has stored? */
static bool
keeps_order(const KeyedDraft *draft, const Flow *old_flow, TupleDesc source)
{
	/* A message's _seq is above every _offset that its key has had. */
	if (draft->order != ORDER_OTHER && draft->old_order != ORDER_OTHER)
		return draft->order == draft->old_order ||
			   (draft->order == ORDER_SEQ && draft->old_order == ORDER_OFFSET);
	return equal(options_load_terms(old_flow, source).sequence,
				 options_bind_terms(draft->terms, source).sequence);
}

/* Anything that would make what is stored useless, as a phrase; or NULL. */
char *
keyed_describe_loss(const KeyedDraft *draft, const Dataset *dataset, const Flow *old_flow,
					const Query *query)
{
	char *misfit;

	if (ledger_is_started(dataset) && ledger_takes_events(dataset) != draft->takes_events)
		return draft->takes_events ? "have it take events instead of snapshots" :
									 "have it take snapshots instead of events";
	if ((misfit = keyed_describe_misfit(draft, dataset)) != NULL)
		return misfit;

	/* A cascade can take a column. */
	foreach_ptr(char, name, dataset->value_columns)
	{
		if (get_attnum(dataset->relid, name) == InvalidAttrNumber)
			return psprintf("drop column \"%s\"", name);
	}
	if (draft->takes_events && old_flow != NULL && dataset->last_refresh != 0 &&
		!keeps_order(draft, old_flow, query_result_desc(query)))
		return "change what its events are ordered by";
	return NULL;
}

/* The types that a sequence is stored as, unless the columns of a history say otherwise. */
static TupleDesc
sequence_desc(List *sequence)
{
	TupleDesc desc = ExecTypeFromExprList(sequence);

	for (int i = 0; i < desc->natts; i++)
	{
		TupleDescAttr(desc, i)->atttypid = getBaseType(TupleDescAttr(desc, i)->atttypid);
		TupleDescAttr(desc, i)->atttypmod = -1;
	}
	return desc;
}

/* The two Columns of a history's period, or NIL.  There is no draft if no flow is being defined. */
List *
keyed_period_columns(const KeyedDraft *draft, const Dataset *dataset, bool starts_afresh)
{
	TupleDesc table = relation_columns(dataset->relid);
	int start = column_index(table, START_COLUMN);
	TupleDesc period = CreateTemplateTupleDesc(2);
	Form_pg_attribute type;

	if (!(draft ? draft->has_history : dataset->has_history) || (draft == NULL && start < 0))
		return NIL;
	type = draft == NULL || (dataset->has_history && !starts_afresh && start >= 0) ?
			   TupleDescAttr(table, start) :
			   TupleDescAttr(sequence_desc(draft->sequence), 0);
	column_copy(period, 0, START_COLUMN, type);
	column_copy(period, 1, END_COLUMN, type);
	return list_make2(column_from_attribute(TupleDescAttr(period, 0)),
					  column_from_attribute(TupleDescAttr(period, 1)));
}

/* Call once the table has its columns.  Returns whether that is a change. */
bool
keyed_set_tracking(const Request *request, Dataset *dataset)
{
	TupleDesc table = relation_columns(dataset->relid);
	List *track = request->sets_track_lists ? request->track_list : dataset->track_list;
	List *except =
		request->sets_track_lists ? request->track_except_list : dataset->track_except_list;
	bool is_changed;

	if (!dataset->has_history)
		track = except = NIL;
	track = columns_resolve(track, table, "track_history_column_list");

	/* Saying that a column which is not kept is not tracked either does no harm. */
	foreach_ptr(Flow, flow, except != NIL ? flow_list(dataset->id) : NIL)
		table = columns_merge(table, query_result_desc(definition_load(flow->definition)));
	except = columns_resolve(except, table, "track_history_except_column_list");

	is_changed = !strings_equal(track, dataset->track_list) ||
				 !strings_equal(except, dataset->track_except_list);
	dataset->track_list = track;
	dataset->track_except_list = except;
	return is_changed;
}

static void
take_period_type(const Dataset *dataset, TupleDesc sequence, Node *first, bool is_clock)
{
	TupleDesc table = relation_columns(dataset->relid);
	Form_pg_attribute start = TupleDescAttr(table, column_index(table, START_COLUMN));
	Form_pg_attribute end = TupleDescAttr(table, column_index(table, END_COLUMN));

	if (!column_has_type(column_from_attribute(start), end) ||
		!term_fits(first, start->atttypid, is_clock) ||
		(start->atttypmod >= 0 && start->atttypmod != exprTypmod(first)))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("columns \"%s\" and \"%s\" of %s must both be of type %s", START_COLUMN,
					   END_COLUMN, dataset->name, format_type_be(exprType(first))),
				errhint("Declare them with the type of the sequence, or leave them out."));
	column_copy(sequence, 0, NULL, start);
}

static void
start_ledger(Dataset *dataset, const Flow *flow)
{
	TupleDesc source = query_result_desc(definition_load(flow->definition));
	bool takes_events = flow->kind == FLOW_APPLY_CHANGES;
	List *terms =
		takes_events ?
			options_load_terms(flow, source).sequence :
			list_make1(snapshot_version_term(flow->terms ? definition_load(flow->terms) : NULL));
	TupleDesc sequence = sequence_desc(terms);

	dataset->sequence_columns = takes_events && !dataset->has_history ?
									options_kept_sequence(dataset, flow, source, terms) :
									NIL;
	if (dataset->has_history)
		take_period_type(dataset, sequence, linitial(terms), flow->terms == NULL);
	ledger_start(dataset, sequence, takes_events);
}

static List *
tracked_columns(const Dataset *dataset, List *flows, List *sequence_reads)
{
	List *tracked = NIL;

	foreach_ptr(char, name, dataset->has_history ? dataset->value_columns : NIL)
	{
		if (dataset->track_list != NIL ?
				strings_contain(dataset->track_list, name) :
				!strings_contain(dataset->track_except_list, name) &&
					!strings_contain(sequence_reads, name) && !reading_tells_origin(flows, name))
			tracked = lappend(tracked, name);
	}
	return tracked;
}

/*
 * A mirror that is redefined deletes the rows that its new query does not give.  It must not once
 * its target may hold a row that is nowhere else, as of a flow that has been dropped.
 */
static void
settle_exactness(const Dataset *dataset, List *flows)
{
	foreach_ptr(Flow, flow, flows)
	{
		bool is_exact = list_length(flows) == 1 && reading_is_plain_mirror(flow) &&
						(flow->is_exact || relation_is_empty(dataset->relid));

		if (is_exact == flow->is_exact)
			continue;
		flow->is_exact = is_exact;
		flow->must_reread &= is_exact;
		flow_save(flow);
	}
}

/* Bring what follows from the target's flows up to date, once they are stored and fit its table. */
void
keyed_settle(Dataset *dataset)
{
	List *flows = flow_list(dataset->id);
	int old_count = list_length(dataset->value_columns);
	List *sequence_reads = NIL;

	if (flows == NIL)
		return;
	foreach_ptr(Flow, flow, flows)
	{
		TupleDesc source = query_result_desc(definition_load(flow->definition));

		foreach_ptr(char, name, column_names(options_kept_desc(flow, source)))
		{
			if (!strings_contain(dataset->keys, name))
				dataset->value_columns = strings_add(dataset->value_columns, name);
		}
		if (flow->kind == FLOW_APPLY_CHANGES)
			sequence_reads = list_concat(
				sequence_reads,
				options_sequence_reads(options_load_terms(flow, source).sequence, source));
		else if (flow->terms != NULL)
			sequence_reads = snapshot_version_reads(definition_load(flow->terms), source);
	}
	dataset->tracked_columns = tracked_columns(dataset, flows, sequence_reads);
	settle_exactness(dataset, flows);

	if (!ledger_is_started(dataset) && relation_is_empty(dataset->relid))
		start_ledger(dataset, linitial(flows));
	else if (list_length(dataset->value_columns) > old_count)
		ledger_add_values(dataset, old_count);
}

/* The target's only flow reads CHANGES of a table that stands for all its rows, from the start. */
void
keyed_follow_swap(const Dataset *dataset)
{
	Flow *flow = linitial(flow_list(dataset->id));

	flow->is_exact = reading_is_plain_mirror(flow);
	flow->must_reread = true;
	flow_save(flow);
}
