/*
 * Whether a target's keys tell rows apart as the keys of its messages do.
 *
 * A message says what its row is now, and nothing of what it was.  So the row that it replaces or
 * deletes can be found in a target only by the message's key.  The target's keys must be computed
 * from that key, and from all of it, unless the query reads only one value of the rest.
 *
 * Two kinds of topic need not be like that.  A store's topic has one store's rows, so its target
 * may leave the store out.  And the key of a plain topic may only choose the partition: if the flow
 * has a sequence_by, or keys that include that key, its messages are events for the target's keys.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "source/message/identity.h"
#include "util/compat.h"
#include "util/names.h"

/* The position of a key that is not the same in all the messages about a row; or -1. */
int
identity_find_unknown_key(const MessageStream *stream, const Bitmapset *keys)
{
	const Bitmapset *passing = bms_difference(stream->added, stream->addresses);

	foreach_ptr(Trace, trace, stream->traces)
	{
		for (int i = -1; (i = bms_next_member(keys, i)) >= 0;)
		{
			Node *key = list_nth(trace->outputs, i);

			if (!trace_is_known(key) || bms_overlap(trace_columns(trace, key), passing))
				return i;
		}
	}
	return -1;
}

/* Refuse a call whose key is said to have no fields, and so fills none of the target's keys. */
void
identity_refuse_bare_key(const MessageStream *stream, const Bitmapset *keys, const char *target)
{
	const MessageOptions *options = &stream->call->message;
	const Trace *trace = linitial(stream->traces);

	if (OidIsValid(stream->relid) || options->key_column != NULL || options->key_format == NULL ||
		message_format_has_fields(options->key_format))
		return;
	for (int i = -1; (i = bms_next_member(keys, i)) >= 0;)
	{
		const Bitmapset *columns = trace_columns(trace, list_nth(trace->outputs, i));
		int column = bms_next_member(bms_difference(columns, stream->added), -1);

		if (column >= 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("cannot follow deletes into %s without key_column", target),
					errdetail("A tombstone has only its key, which fills no column."),
					errhint("If the key is that column, add key_column => '%s' to " READ_KAFKA
							". To keep deleted rows, add apply_as_deletes => 'false'.",
							NameStr(TupleDescAttr(stream->desc, column)->attname)));
	}
}

/* The stream's column that an expression is, or -1. */
static int
plain_column(const Way *way, Node *expression)
{
	return trace_table_column(way->trace, strip_implicit_coercions(expression)) - 1;
}

/* The stream's columns that are alike in all the messages about one row of the target. */
Bitmapset *
identity_columns(const Way *way, const Bitmapset *keys, MessageKey key)
{
	Bitmapset *columns = bms_union(way->stream->addresses, key.columns);

	for (int i = -1; (i = bms_next_member(keys, i)) >= 0;)
	{
		int column = plain_column(way, list_nth(way->trace->outputs, i));

		if (column >= 0)
			columns = bms_add_member(columns, column);
	}
	return columns;
}

/* The columns that a condition of the query equates with a constant. */
static Bitmapset *
pinned_columns(const Way *way)
{
	Bitmapset *columns = NULL;

	foreach_ptr(Condition, condition, way->conditions)
	{
		const OpExpr *test = (OpExpr *) condition->expression;

		if (!IsA(test, OpExpr) || list_length(test->args) != 2 ||
			!op_mergejoinable(test->opno, exprType(linitial(test->args))))
			continue;
		for (int side = 0; side < 2; side++)
		{
			int column = plain_column(way, list_nth(test->args, side));

			if (column >= 0 && !contain_var_clause(list_nth(test->args, 1 - side)))
				columns = bms_add_member(columns, column);
		}
	}
	return columns;
}

/* The columns of the call that these are computed from, each one higher; 0 is for any unknown. */
static Bitmapset *
origins_of(const MessageStream *stream, const Bitmapset *columns)
{
	Bitmapset *origins = NULL;

	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		origins = bms_add_member(origins, stream->origins[i] + 1);
	return origins;
}

/* Do rows with different message keys have different keys in the target? */
static bool
reads_whole_key(const Way *way, const Bitmapset *keys, MessageKey key)
{
	const MessageStream *stream = way->stream;
	const Bitmapset *read = way_columns(way, keys);
	const Bitmapset *own = bms_difference(read, stream->added);

	return (stream->columns[ADDED_KEY] >= 0 && bms_is_member(stream->columns[ADDED_KEY], read)) ||
		   bms_is_subset(origins_of(stream, key.columns),
						 origins_of(stream, bms_union(own, pinned_columns(way))));
}

/* Are the target's keys computed from all of the message's key, and from no other column? */
bool
identity_is_same(const Way *way, const Bitmapset *keys, MessageKey key)
{
	return bms_is_subset(way_columns(way, keys), bms_union(key.columns, way->stream->added)) &&
		   reads_whole_key(way, keys, key);
}

static void
refuse(const Way *way, MessageKey key, const char *target, const char *why)
{
	const MessageStream *stream = way->stream;
	List *names = NIL;

	for (int i = -1; (i = bms_next_member(key.columns, i)) >= 0;)
		names = lappend(names, NameStr(TupleDescAttr(stream->desc, i)->attname));
	ereport(
		ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
		errmsg("the keys of %s are not those of its messages", target),
		errdetail("The messages have the key (%s). %s", names_join(names), why),
		errhint("Use that key, and read the result with a materialized view or with CHANGES. To "
				"take the messages as events for other keys, give sequence_by and "
				"apply_as_deletes => 'false'."));
}

/* Refuse keys by which the row that a message with this key replaces could not be found. */
void
identity_check(const Way *way, const Bitmapset *keys, MessageKey key, bool has_sequence,
			   const char *target)
{
	const MessageStream *stream = way->stream;
	const Bitmapset *own = bms_difference(way_columns(way, keys), stream->added);
	bool has_whole_key;

	if (key.columns == NULL || bms_is_member(0, origins_of(stream, own)))
		return;
	has_whole_key = reads_whole_key(way, keys, key);

	if (!bms_is_subset(own, key.columns))
	{
		if (stream->call->message.is_debezium ||
			(!has_sequence && (key.is_of_record || !has_whole_key)))
			refuse(way, key, target, "They do not tell which other key a row had before.");
	}
	else if (!has_whole_key && !key.is_of_record &&
			 (!has_sequence || way_may_drop(way, bms_union(key.columns, stream->added))))
		refuse(way, key, target, "Rows with different keys would replace and delete one another.");
}
