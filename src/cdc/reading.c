/*
 * How the options of apply_changes bear on the deletes, truncates and order of its streams.
 *
 * A stream's deletes and truncates apply unless the flow's condition for them is plainly false.  A
 * condition for deletes that reads _change_type, _deleted or _op is also asked about each deleted
 * row, which stays as an update if it says no.  Any other condition only adds deletes of its own.
 *
 * All of this follows from the stored query and terms.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "catalog/definition.h"
#include "cdc/reading.h"
#include "source/departures.h"
#include "source/identity.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

/* In a query, _change_id becomes _stream_change_id if the table's own takes its name back. */
#define ADDED_PREFIX "_stream"

/* The text is what the user gave, or NULL. */
static bool
is_turned_off(const char *text, Node *condition)
{
	const Const *value = (Const *) eval_const_expressions(NULL, condition);

	return text != NULL && IsA(value, Const) &&
		   (value->constisnull || !DatumGetBool(value->constvalue));
}

static bool
reads_kind(List *traces, Node *condition)
{
	foreach_ptr(Trace, trace, traces)
	{
		foreach_node(Var, var, pull_var_clause(condition, 0))
		{
			if (trace_reads_kind(trace, list_nth(trace->outputs, var->varattno - 1)))
				return true;
		}
	}
	return false;
}

/* Which of the columns that CHANGES adds the query gives at a position, by every way; or -1. */
static int
change_column_at(List *traces, int position)
{
	int found = -1;

	foreach_ptr(Trace, trace, traces)
	{
		int column = trace_change_column(trace, list_nth(trace->outputs, position));

		if (foreach_current_index(trace) > 0 && column != found)
			return -1;
		found = column;
	}
	return found;
}

static SequencePart
part_of_term(List *traces, Node *term, int width)
{
	if (!IsA(term, Var))
		return PART_OTHER;
	if (((Var *) term)->varattno > width)
		return PART_TIME;
	switch (change_column_at(traces, ((Var *) term)->varattno - 1))
	{
		case CHANGE_AT:
			return PART_TIME;
		case CHANGE_ID:
			return PART_POSITION;
		default:
			return PART_OTHER;
	}
}

/* Such a query may be meant to keep the rows that were deleted, or to delete those of other flows.
 */
static void
refuse_bare_deletes(const Flow *flow, List *traces)
{
	foreach_ptr(Trace, trace, traces)
	{
		if (!trace_passes_only_departures(trace))
			return;
	}
	ereport(
		ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
		errmsg("cannot tell what flow \"%s\" is to do with deleted rows", flow->name),
		errdetail("Its query gives nothing else."),
		errhint("Add apply_as_deletes => 'false' to keep them, or 'true' to delete their keys."));
}

/* The terms are bound to the query's result. */
ReadingRules
reading_rules(const Flow *flow, const Query *query, EventExpressions terms)
{
	List *traces = trace_changes(query);
	ReadingRules rules = {0};

	if (traces == NIL)
		return rules;
	if (flow->apply_as_deletes == NULL)
		refuse_bare_deletes(flow, traces);
	rules.follows_deletes = !is_turned_off(flow->apply_as_deletes, terms.is_delete);
	rules.tests_deletes = !rules.follows_deletes || reads_kind(traces, terms.is_delete);
	rules.follows_truncates = !is_turned_off(flow->apply_as_truncates, terms.is_truncate);
	foreach_ptr(Node, term, terms.sequence)
		rules.parts =
			lappend_int(rules.parts, part_of_term(traces, term, list_length(query_outputs(query))));
	return rules;
}

static bool
reads_message_kind(List *messages, Node *condition)
{
	foreach_node(Var, var, pull_var_clause(condition, 0))
	{
		foreach_ptr(MessageStream, stream, messages)
		{
			foreach_ptr(Trace, trace, stream->traces)
			{
				if (bms_overlap(trace_columns(trace, list_nth(trace->outputs, var->varattno - 1)),
								stream->kinds))
					return true;
			}
		}
	}
	return false;
}

static MessageOrder
order_of_sequence(List *messages, TupleDesc result, List *sequence)
{
	const Var *var = linitial(sequence);

	if (list_length(sequence) > 1 || !IsA(var, Var))
		return ORDER_OTHER;
	if (var->varattno <= result->natts)
		return messages_order_of_output(messages, var->varattno - 1);
	if (strings_contain(options_sequence_reads(sequence, result), POSITION_COLUMN))
	{
		foreach_ptr(MessageStream, stream, messages)
		{
			if (messages_own_order(stream) == ORDER_POSITION)
				return ORDER_POSITION;
		}
	}
	return ORDER_SEQ;
}

/* The query has these MessageStreams and this result, to which the terms are bound. */
MessageRules
reading_message_rules(const Flow *flow, List *messages, TupleDesc result, EventExpressions terms)
{
	MessageRules rules = {0};

	if (messages == NIL)
		return rules;
	rules.follows_deletes = !is_turned_off(flow->apply_as_deletes, terms.is_delete);
	rules.tests_deletes = !rules.follows_deletes || reads_message_kind(messages, terms.is_delete);
	rules.follows_truncates = !is_turned_off(flow->apply_as_truncates, terms.is_truncate);
	rules.order = order_of_sequence(messages, result, terms.sequence);
	return rules;
}

/*
 * Refuse keys by which the row of a message could not be found.  A plain topic that is read as
 * events may never have a delete, and is refused only when it does.
 */
void
reading_refuse_unknown_keys(const Flow *flow, List *messages, TupleDesc result, MessageRules rules,
							List *keys, const char *target)
{
	Bitmapset *outputs = NULL;

	foreach_ptr(char, name, keys)
		outputs = bms_add_member(outputs, column_index(result, name));
	foreach_ptr(MessageStream, stream, messages)
	{
		int unknown = identity_find_unknown_key(stream, outputs);

		if (unknown >= 0 && rules.follows_deletes && messages_have_deletes(stream) &&
			(flow->sequence_by == NULL || stream->call->message.is_debezium))
			departures_refuse_key(NameStr(TupleDescAttr(result, unknown)->attname), target);
	}
}

/*
 * Refuse a table of change events that does not keep enough to tell which row a delete is of.  A
 * flow whose apply_as_deletes reads _deleted or _op has said for itself what a delete is.
 */
void
reading_refuse_narrow_tables(List *messages, MessageRules rules, const char *target)
{
	foreach_ptr(MessageStream, stream, messages)
	{
		if (stream->lost_columns == NIL || !messages_have_deletes(stream) || rules.tests_deletes)
			continue;
		ereport(
			ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("cannot follow the deletes of %s into %s", relation_name(stream->relid), target),
			errdetail("The table lacks %s of read_kafka, which show a truncate, a change of "
					  "key, and a key that has two rows for a moment.",
					  names_join(stream->lost_columns)),
			errhint("Select those columns in each streaming table on the way. To have every "
					"delete simply remove its key, add apply_as_deletes => '_deleted'."));
	}
}

static bool
is_added_name(const char *name)
{
	for (int i = 0; i < CHANGE_COLUMNS; i++)
	{
		if (strcmp(name, change_column_names[i]) == 0 ||
			strcmp(name, psprintf(ADDED_PREFIX "%s", change_column_names[i])) == 0)
			return true;
	}
	return false;
}

static bool
is_added(List *traces, const TargetEntry *target)
{
	return is_added_name(target->resname) && change_column_at(traces, target->resno - 1) >= 0;
}

/* The name in its table of a column that CHANGES has renamed to make way for its own; or NULL. */
static char *
name_before_clash(const Trace *trace, const TargetEntry *target)
{
	AttrNumber number = trace_table_column(trace, list_nth(trace->outputs, target->resno - 1));
	char *name;

	if (number == InvalidAttrNumber)
		return NULL;
	name = get_attname(trace->stream->relid, number, false);
	if (strcmp(name, target->resname) == 0 ||
		strcmp(changes_column_name(trace->stream->relid, name), target->resname) != 0)
		return NULL;
	return name;
}

static TargetEntry *
output_named(const Query *query, const char *name)
{
	foreach_node(TargetEntry, target, query_outputs(query))
	{
		if (strcmp(target->resname, name) == 0)
			return target;
	}
	return NULL;
}

static List *
leave_out_message_columns(const Query *query, List *except_column_list, List *spared)
{
	List *messages = messages_of_query(query);

	except_column_list = list_copy(except_column_list);
	foreach_node(TargetEntry, target, query_outputs(query))
	{
		if (messages_add_output(messages, target) && !strings_contain(spared, target->resname))
			except_column_list = strings_add(except_column_list, target->resname);
	}
	return except_column_list;
}

/*
 * For a flow that takes its order from its streams: return except_column_list with the columns that
 * they add, unless there is a column_list.  A table's own columns of those names get them back in
 * the query.  Calling this again changes nothing.
 *
 * Of the columns that read_kafka adds, the spared ones stay.  Those are the keys, and any that the
 * target has from when it had a sequence_by, since it would take a reset to drop them.
 */
List *
reading_leave_out_added(Query *query, List *column_list, List *except_column_list, List *spared)
{
	List *traces = trace_changes(query);

	if (column_list != NIL)
		return except_column_list;
	if (traces == NIL)
		return leave_out_message_columns(query, except_column_list, spared);
	foreach_node(TargetEntry, target, query_outputs(query))
	{
		char *name = name_before_clash(linitial(traces), target);
		TargetEntry *holder = name ? output_named(query, name) : NULL;

		if (name == NULL || (holder != NULL && !is_added(traces, holder)) ||
			output_named(query, psprintf(ADDED_PREFIX "%s", name)) != NULL)
			continue;
		if (holder != NULL)
			holder->resname = psprintf(ADDED_PREFIX "%s", name);
		target->resname = name;
	}
	except_column_list = list_copy(except_column_list);
	foreach_node(TargetEntry, target, query_outputs(query))
	{
		if (is_added(traces, target))
			except_column_list = strings_add(except_column_list, target->resname);
	}
	return except_column_list;
}

/* The columns that a stored flow gets from its streams, and leaves out unless they are listed. */
List *
reading_added_columns(const Flow *flow)
{
	if (flow->kind != FLOW_APPLY_CHANGES || flow->sequence_by != NULL || flow->definition == NULL ||
		!OidIsValid(internal_relation(flow->definition)))
		return NIL;
	return reading_leave_out_added(definition_load(flow->definition), NIL, NIL, NIL);
}

/* To a mirror, a column of its table is data, even if it has a name that a stream might add. */
bool
reading_tells_origin(List *flows, const char *name)
{
	if (!options_is_our_column(name))
		return false;
	foreach_ptr(Flow, flow, flows)
	{
		if (flow->kind != FLOW_APPLY_CHANGES || flow->sequence_by != NULL ||
			strings_contain(reading_added_columns(flow), name))
			return true;
	}
	return false;
}

/* Is it meant to keep a copy of its tables' present rows, and nothing else? */
bool
reading_is_plain_mirror(const Flow *flow)
{
	Query *query;
	ReadingRules rules;

	if (flow->kind != FLOW_APPLY_CHANGES || flow->sequence_by != NULL || flow->ignore_null_updates)
		return false;
	query = definition_load(flow->definition);
	rules = reading_rules(flow, query, options_load_terms(flow, query_result_desc(query)));
	return rules.follows_deletes && rules.follows_truncates && !rules.tests_deletes;
}
