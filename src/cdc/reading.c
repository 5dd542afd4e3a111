/*
 * How the options of apply_changes bear on the deletes, truncates and order of its streams.
 *
 * A stream's deletes and truncates apply unless the flow's condition for them is plainly false.  A
 * condition for deletes that reads _change_type, _deleted or _op is also asked about each deleted
 * row, which stays as an update if it says no.  Any other condition only adds deletes of its own.
 *
 * All of this follows from the stored query and expressions.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "catalog/definition.h"
#include "cdc/reading.h"
#include "source/departures.h"
#include "source/message/identity.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

/* In a query, _change_id becomes _stream_change_id if the table's own takes its name back. */
#define ADDED_PREFIX "_stream"

/* Did the user give a condition that is always false or null?  The text is NULL if not given. */
static bool
is_turned_off(const char *text, Node *condition)
{
	const Const *value = (Const *) eval_const_expressions(NULL, condition);

	return text != NULL && IsA(value, Const) &&
		   (value->constisnull || !DatumGetBool(value->constvalue));
}

/* Does the condition read an output of the query that depends on the type of change? */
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

/* Return which column of CHANGES the query's output at this position is in all traces, or -1. */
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

/* Classify one part of the sequence.  A column beyond the query's width is TIME_COLUMN. */
static SequencePart
part_of_expression(List *traces, Node *expr, int width)
{
	if (!IsA(expr, Var))
		return PART_OTHER;
	if (((Var *) expr)->varattno > width)
		return PART_TIME;
	switch (change_column_at(traces, ((Var *) expr)->varattno - 1))
	{
		case CHANGE_AT:
			return PART_TIME;
		case CHANGE_ID:
			return PART_POSITION;
		default:
			return PART_OTHER;
	}
}

/*
 * Refuse a query that gives only deleted rows.  It may be meant to keep those rows, or to delete
 * the keys of other flows, so the user has to say which.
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

/* Work out the rules of a flow that reads CHANGES.  The expressions are bound to its result. */
ReadingRules
reading_rules(const Flow *flow, const Query *query, EventExpressions exprs)
{
	List *traces = trace_changes(query);
	ReadingRules rules = {0};

	if (traces == NIL)
		return rules;
	if (flow->apply_as_deletes == NULL)
		refuse_bare_deletes(flow, traces);
	rules.follows_deletes = !is_turned_off(flow->apply_as_deletes, exprs.is_delete);
	rules.tests_deletes = !rules.follows_deletes || reads_kind(traces, exprs.is_delete);
	rules.follows_truncates = !is_turned_off(flow->apply_as_truncates, exprs.is_truncate);
	foreach_ptr(Node, expr, exprs.sequence)
		rules.parts = lappend_int(
			rules.parts, part_of_expression(traces, expr, list_length(query_outputs(query))));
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

/* Work out the rules of a flow whose query has these MessageStreams and this result. */
MessageRules
reading_message_rules(const Flow *flow, List *messages, TupleDesc result, EventExpressions exprs)
{
	MessageRules rules = {0};

	if (messages == NIL)
		return rules;
	rules.follows_deletes = !is_turned_off(flow->apply_as_deletes, exprs.is_delete);
	rules.tests_deletes = !rules.follows_deletes || reads_message_kind(messages, exprs.is_delete);
	rules.follows_truncates = !is_turned_off(flow->apply_as_truncates, exprs.is_truncate);
	rules.order = order_of_sequence(messages, result, exprs.sequence);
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

/* If CHANGES renamed this column to make way for its own, return its old name; else NULL. */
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
 * Return except_column_list extended by the columns that the query's streams add, for a flow that
 * takes its order from them.  Nothing is added if there is a column_list.
 *
 * This also changes the query, so that a table's own columns of those names get their names back.
 * Calling it again changes nothing.
 *
 * The spared columns of read_kafka stay.  Those are the keys, and any that the target has from when
 * it had a sequence_by, since it would take a reset to drop them.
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

/*
 * Does the named column of these flows' target say where a row came from?  In a mirror, a column of
 * the source table is data, even if it has a name that a stream might add.
 */
bool
reading_is_origin_column(List *flows, const char *name)
{
	if (!options_is_origin_column(name))
		return false;
	foreach_ptr(Flow, flow, flows)
	{
		if (flow->kind == FLOW_ONCE)
			continue;
		if (flow->kind != FLOW_APPLY_CHANGES || flow->sequence_by != NULL ||
			strings_contain(reading_added_columns(flow), name))
			return true;
	}
	return false;
}

/* Is the flow meant to keep a copy of its tables' present rows, and nothing else? */
bool
reading_is_plain_mirror(const Flow *flow)
{
	Query *query;
	ReadingRules rules;

	if (flow->kind != FLOW_APPLY_CHANGES || flow->sequence_by != NULL || flow->ignore_null_updates)
		return false;
	query = definition_load(flow->definition);
	rules = reading_rules(flow, query, options_load_expressions(flow, query_result_desc(query)));
	return rules.follows_deletes && rules.follows_truncates && !rules.tests_deletes;
}
