/*
 * The streams whose rows are Kafka's messages.
 *
 * That is a call of read_kafka, or a streaming table that such rows are appended to, directly or
 * not.  A table counts only if it has kept, under its own name, a column that tells of deletes or
 * of unchanged values.  A table that merely has columns of those names does not.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "catalog/definition.h"
#include "catalog/flow.h"
#include "source/carry.h"
#include "source/message/stream.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

static const struct
{
	const char *name;
	Oid type;
} added_columns[ADDED_COLUMNS] = {{"_key", BYTEAOID},
								  {"_headers", JSONBOID},
								  {"_offset", INT8OID},
								  {"_seq", INT8OID},
								  {"_source_position", INT8OID},
								  {DELETED_COLUMN, BOOLOID},
								  {"_op", TEXTOID},
								  {"_partition", INT4OID},
								  {"_source_timestamp", TIMESTAMPTZOID},
								  {UNCHANGED_COLUMN, TEXTARRAYOID}};

static const char *const address_names[] = {"_topic", "_partition", "_record", "_key", "_headers"};

/* What tells a change event's key, a change of that, a truncate, and two rows with one key. */
static const AddedColumn event_columns[] = {ADDED_KEY, ADDED_HEADERS, ADDED_OP,
											ADDED_SOURCE_TIMESTAMP};

typedef struct Carrying
{
	List *messages;
	AddedColumn column;
} Carrying;

static Bitmapset *
add_column(Bitmapset *columns, int column)
{
	return column < 0 ? columns : bms_add_member(columns, column);
}

static MessageStream *
create_stream(Oid relid, TupleDesc desc)
{
	MessageStream *self = palloc0(sizeof(MessageStream));

	self->relid = relid;
	self->desc = desc;
	for (int i = 0; i < ADDED_COLUMNS; i++)
	{
		int column = column_index(desc, added_columns[i].name);

		if (column >= 0 && TupleDescAttr(desc, column)->atttypid != added_columns[i].type)
			column = -1;
		self->columns[i] = column;
	}
	foreach_ptr(char, name, column_names(desc))
	{
		if (message_has_column(name))
			self->added = bms_add_member(self->added, column_index(desc, name));
	}
	for (size_t i = 0; i < lengthof(address_names); i++)
		self->addresses = add_column(self->addresses, column_index(desc, address_names[i]));
	self->kinds =
		add_column(add_column(NULL, self->columns[ADDED_DELETED]), self->columns[ADDED_OP]);
	self->origins = palloc(sizeof(int) * desc->natts);
	return self;
}

static MessageStream *
stream_of_call(const Stream *stream)
{
	const KafkaCall *call = kafka_call_of_entry(stream->level, stream->table_index);
	MessageStream *self = create_stream(InvalidOid, call->desc);

	self->number = stream->number;
	self->call = call;
	self->topic_count = list_length(call->topics);
	for (int i = 0; i < self->desc->natts; i++)
		self->origins[i] = i;
	return self;
}

/* The query of one of the table's flows reads the input, and gives these columns. */
static void
take_origins(MessageStream *self, const MessageStream *input, TupleDesc result)
{
	const Trace *trace = linitial(input->traces);

	self->call = input->call;
	for (int i = 0; i < self->desc->natts; i++)
	{
		int output = column_index(result, NameStr(TupleDescAttr(self->desc, i)->attname));
		int column;

		self->origins[i] = -1;
		if (output >= 0 && bms_get_singleton_member(
							   trace_columns(trace, list_nth(trace->outputs, output)), &column))
			self->origins[i] = input->origins[column];
	}
}

/* Does a query's result have the input's added column as it is, under its own name? */
static bool
passes_column(const MessageStream *input, TupleDesc result, AddedColumn column)
{
	const char *name = added_columns[column].name;
	int output = column_index(result, name);

	if (output < 0 || strings_contain(input->lost_columns, name))
		return false;
	foreach_ptr(Trace, trace, input->traces)
	{
		if (trace_table_column(trace, list_nth(trace->outputs, output)) !=
			input->columns[column] + 1)
			return false;
	}
	return true;
}

static void
note_lost_columns(MessageStream *self, const MessageStream *input, TupleDesc result)
{
	if (!input->call->message.is_debezium || input->call->message.is_flat)
		return;
	for (size_t i = 0; i < lengthof(event_columns); i++)
	{
		AddedColumn column = event_columns[i];

		if (self->columns[column] < 0 || !passes_column(input, result, column))
			self->lost_columns =
				strings_add(self->lost_columns, pstrdup(added_columns[column].name));
	}
}

/* NULL unless the table stores messages. */
static MessageStream *
stream_of_table(Oid relid)
{
	MessageStream *self = create_stream(relid, relation_columns(relid));
	const Dataset *dataset;

	check_stack_depth();
	if (self->kinds == NULL && self->columns[ADDED_UNCHANGED] < 0)
		return NULL;
	if ((dataset = dataset_by_relid(relid)) == NULL || dataset->kind != DATASET_APPEND)
		return NULL;
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		const Query *query;

		/* After a partial restore, a stored query may be missing. */
		if (flow->kind != FLOW_APPEND || !OidIsValid(internal_relation(flow->definition)))
			continue;
		query = definition_load(flow->definition);
		foreach_ptr(MessageStream, input, messages_of_query(query))
		{
			if (self->call == NULL)
				take_origins(self, input, query_result_desc(query));
			note_lost_columns(self, input, query_result_desc(query));
			self->topic_count += input->topic_count;
			self->table_ids = list_concat_unique_int(self->table_ids, input->table_ids);
		}
	}
	self->table_ids = lappend_int(self->table_ids, dataset->id);
	return self->call != NULL ? self : NULL;
}

static MessageStream *
find_stream(List *messages, const Stream *stream)
{
	if (stream->mode == STREAM_CHANGES ||
		(stream_is_call(stream) && !stream->source->gives_messages))
		return NULL;
	foreach_ptr(MessageStream, found, messages)
	{
		if (found->relid == stream->relid &&
			(!stream_is_call(stream) || found->number == stream->number))
			return found;
	}
	return NULL;
}

/* The query's MessageStreams, given all of its Streams.  Those that read one table share one. */
List *
messages_find(const Query *query, List *streams)
{
	List *messages = NIL;

	foreach_ptr(Stream, stream, streams)
	{
		MessageStream *new = NULL;

		if (stream->source->gives_messages)
			new = stream_of_call(stream);
		else if (!stream_is_call(stream) && stream->mode != STREAM_CHANGES &&
				 find_stream(messages, stream) == NULL)
			new = stream_of_table(stream->relid);
		if (new != NULL)
			messages = lappend(messages, new);
	}
	if (messages == NIL)
		return NIL;
	foreach_ptr(Trace, trace, trace_streams(query))
	{
		MessageStream *found = find_stream(messages, trace->stream);

		if (found != NULL)
			found->traces = lappend(found->traces, trace);
	}
	return messages;
}

List *
messages_of_query(const Query *query)
{
	return messages_find(query, stream_find(copyObjectImpl(query), NULL));
}

/* NULL unless its rows are messages. */
const MessageStream *
messages_of_stream(List *messages, const Stream *stream)
{
	return find_stream(messages, stream);
}

/* The numbers of the columns that a flow needs, whether or not its query reads them. */
Bitmapset *
messages_wanted(const MessageStream *stream, bool is_keyed)
{
	Bitmapset *numbers = NULL;

	for (int i = 0; i < ADDED_COLUMNS; i++)
	{
		/* Only Debezium's headers are read, and they are costly to make. */
		bool is_needed = i == ADDED_UNCHANGED ||
						 (is_keyed && (i != ADDED_HEADERS || stream->call->message.is_debezium));

		if (is_needed && stream->columns[i] >= 0)
			numbers = bms_add_member(numbers, stream->columns[i] + 1);
	}
	return numbers;
}

static Expr *
carried_value(const Stream *stream, void *arg)
{
	const Carrying *carrying = arg;
	const MessageStream *found = find_stream(carrying->messages, stream);
	Form_pg_attribute column;

	if (found == NULL || found->columns[carrying->column] < 0 ||
		!bms_is_member(found->columns[carrying->column] + 1, messages_wanted(found, true)))
		return NULL;
	column = TupleDescAttr(found->desc, found->columns[carrying->column]);
	return (Expr *) makeVar(stream->table_index, column->attnum, column->atttypid, -1,
							column->attcollation, 0);
}

/* Give the query one of the added columns of its streams, as carry_column() does. */
int
messages_carry(Query *query, List *messages, AddedColumn column)
{
	return carry_column(query, psprintf("dlt%s", added_columns[column].name),
						added_columns[column].type, carried_value, &(Carrying){messages, column});
}

bool
messages_have_deletes(const MessageStream *stream)
{
	return stream->kinds != NULL;
}

/* The best that the stream has to tell the order of a key's messages by. */
MessageOrder
messages_own_order(const MessageStream *stream)
{
	if (stream->columns[ADDED_POSITION] >= 0)
		return ORDER_POSITION;
	if (stream->columns[ADDED_SEQ] >= 0)
		return ORDER_SEQ;
	return stream->columns[ADDED_OFFSET] >= 0 ? ORDER_OFFSET : ORDER_OTHER;
}

/* The name of the added column that a query gives at a position, by every way; or NULL. */
static const char *
added_output(List *messages, int output)
{
	const char *found = NULL;

	foreach_ptr(MessageStream, stream, messages)
	{
		foreach_ptr(Trace, trace, stream->traces)
		{
			int column = trace_table_column(trace, list_nth(trace->outputs, output)) - 1;
			const char *name;

			if (column < 0 || !bms_is_member(column, stream->added))
				return NULL;
			name = NameStr(TupleDescAttr(stream->desc, column)->attname);
			if (found != NULL && strcmp(found, name) != 0)
				return NULL;
			found = name;
		}
	}
	return found;
}

/* The order that a column of the query's result stands for, under any name. */
MessageOrder
messages_order_of_output(List *messages, int output)
{
	const char *name = added_output(messages, output);

	if (string_equal(name, added_columns[ADDED_POSITION].name))
		return ORDER_POSITION;
	if (string_equal(name, added_columns[ADDED_SEQ].name))
		return ORDER_SEQ;
	return string_equal(name, added_columns[ADDED_OFFSET].name) ? ORDER_OFFSET : ORDER_OTHER;
}

/* Is this column of the query's result one that read_kafka adds, under its own name? */
bool
messages_add_output(List *messages, const TargetEntry *output)
{
	return string_equal(added_output(messages, output->resno - 1), output->resname);
}
