/*
 * Reading the key of a message, given its row.
 *
 * Nothing in a definition says which columns a topic is keyed by.  To find out, we decode a
 * tombstone with the message's key, and see which columns it fills.
 */
#include "postgres.h"

#include "catalog/pg_foreign_server.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/jsonb.h"

#include "source/message/keys.h"
#include "source/message/reject.h"
#include "source/message/reread.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/value.h"

struct KeyReader
{
	const MessageStream *stream;
	Registry *registry;
	MemoryContext context;
	MessageDecoder *decoder; /* NULL until a key is read */
	Rereader *rereader;		 /* NULL until a rejected message is */
	TupleTableSlot *row;
	TupleTableSlot *rejected;
};

/* The registry is that of the stream's call, or NULL.  For a table it is looked for here. */
KeyReader *
key_reader_create(const MessageStream *stream, Registry *registry)
{
	KeyReader *self = palloc0(sizeof(KeyReader));

	self->stream = stream;
	self->registry = registry;
	self->context = CurrentMemoryContext;
	self->row = MakeSingleTupleTableSlot(stream->desc, &TTSOpsVirtual);
	return self;
}

/* The reader of a table need have no right to the server that its rows came from. */
static Registry *
open_registry(const KafkaCall *call)
{
	Oid server = get_foreign_server_oid(call->server, true);

	if (!OidIsValid(server) || server_aclcheck(server, GetUserId(), ACL_USAGE) != ACLCHECK_OK)
		return NULL;
	return registry_open(kafka_server_get(call->server, GetUserId()));
}

static void
create_decoder(KeyReader *self)
{
	const KafkaCall *call = self->stream->call;
	MemoryContext previous = MemoryContextSwitchTo(self->context);
	MessageOptions options = call->message;

	if (OidIsValid(self->stream->relid) &&
		(options.format->needs_registry || message_format_needs_registry(options.key_format)))
		self->registry = open_registry(call);

	/* A key in a header is JSON, whatever the format of the message's own. */
	if (message_format_needs_registry(options.key_format))
		options.key_format = NULL;
	options.record = NULL;
	self->decoder = message_decoder_create(&options, call->desc, bms_make_singleton(0),
										   self->registry ? registry_find : NULL, self->registry);
	MemoryContextSwitchTo(previous);
}

/* A row of the call, or NULL if the key cannot be read. */
static TupleTableSlot *
decode(KeyReader *self, Slice key)
{
	Message tombstone = {.topic = linitial(self->stream->call->topics),
						 .timestamp = -1,
						 .key = key};
	TupleTableSlot *row;
	char *fault;

	if (self->decoder == NULL)
		create_decoder(self);
	if (message_decode(self->decoder, &tombstone, &(LogPlace){0}, &row, &fault) != DECODED_ROW)
		return NULL;
	return row;
}

/* The stream's columns that are computed from those which the last key has filled. */
static Bitmapset *
filled_columns(const KeyReader *self)
{
	const MessageStream *stream = self->stream;
	int width = message_check_columns(stream->call->desc, &stream->call->message);
	Bitmapset *columns = NULL;

	for (int i = 0; i < stream->desc->natts; i++)
	{
		int origin = stream->origins[i];

		if (origin >= 0 && origin < width && message_key_fills(self->decoder, origin))
			columns = bms_add_member(columns, i);
	}
	return columns;
}

/* The key is a value of _key.  Call in a short-lived memory context. */
MessageKey
key_reader_describe(KeyReader *self, Datum key)
{
	const bytea *bytes = DatumGetByteaPP(key);
	const TupleTableSlot *decoded =
		decode(self, (Slice){VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes)});

	if (decoded == NULL)
		return (MessageKey){0};
	return (MessageKey){
		filled_columns(self),
		!self->stream->call->message.is_debezium &&
			!decoded->tts_isnull[column_index(decoded->tts_tupleDescriptor, RECORD_FIELD)]};
}

static void
put_key_column(KeyReader *self, TupleTableSlot *row, const TupleTableSlot *decoded, int position)
{
	int origin = self->stream->origins[position];
	Form_pg_attribute column = TupleDescAttr(self->stream->desc, position);
	Oid type = TupleDescAttr(decoded->tts_tupleDescriptor, origin)->atttypid;
	Datum value = decoded->tts_values[origin];

	if (decoded->tts_isnull[origin])
		return;
	if (type != column->atttypid)
		value = value_from_text(value_to_text(value, type), column->atttypid, column->atttypmod);
	row->tts_values[position] = value;
	row->tts_isnull[position] = false;
}

/*
 * Return a row of the stream that has the key in one of these headers, or NULL if there is none.
 * The headers are a value of _headers, or 0.  Given the message's own row, the result has its added
 * columns too, but for _key.  Call in a short-lived memory context; the result lasts until the next
 * call.
 */
TupleTableSlot *
key_reader_read_header(KeyReader *self, Datum headers, const char *name, TupleTableSlot *row)
{
	const MessageStream *stream = self->stream;
	const JsonbValue *value = NULL;
	const TupleTableSlot *decoded;
	const Bitmapset *columns;
	const char *json;

	if (headers != (Datum) 0 && JB_ROOT_IS_OBJECT(DatumGetJsonbP(headers)))
		value = getKeyJsonValueFromContainer(&DatumGetJsonbP(headers)->root, name,
											 (int) strlen(name), NULL);
	if (value == NULL || value->type != jbvString)
		return NULL;
	json = string_as_utf8(pnstrdup(value->val.string.val, value->val.string.len));
	if ((decoded = decode(self, (Slice){json, (int) strlen(json)})) == NULL ||
		(columns = filled_columns(self)) == NULL)
		return NULL;

	ExecStoreAllNullTuple(self->row);
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		put_key_column(self, self->row, decoded, i);
	if (row == NULL)
		return self->row;
	for (int i = -1; (i = bms_next_member(stream->added, i)) >= 0;)
	{
		self->row->tts_values[i] = row->tts_values[i];
		self->row->tts_isnull[i] = row->tts_isnull[i] || i == stream->columns[ADDED_KEY];
	}
	return self->row;
}

/* The stream's _unchanged for a row of its call. */
static List *
unchanged_in_stream(const MessageStream *stream, const TupleTableSlot *decoded)
{
	int column = column_index(stream->call->desc, UNCHANGED_COLUMN);
	List *given =
		decoded->tts_isnull[column] ? NIL : strings_from_array(decoded->tts_values[column]);
	List *names = NIL;

	for (int i = 0; i < stream->desc->natts; i++)
	{
		if (stream->origins[i] >= 0 &&
			strings_contain(
				given, NameStr(TupleDescAttr(stream->call->desc, stream->origins[i])->attname)))
			names = lappend(names, NameStr(TupleDescAttr(stream->desc, i)->attname));
	}
	return names;
}

static void
put_added_column(KeyReader *self, AddedColumn column, Datum value)
{
	int position = self->stream->columns[column];

	if (position < 0)
		return;
	self->rejected->tts_values[position] = value;
	self->rejected->tts_isnull[position] = false;
}

/*
 * Return a row of a table's stream for a change event in quarantine, with its key and the added
 * columns; or NULL if even those cannot be read.  Otherwise like key_reader_read_header().
 */
TupleTableSlot *
key_reader_read_rejected(KeyReader *self, const Quarantined *entry)
{
	const MessageStream *stream = self->stream;
	Rank rank;
	bool is_ranked;
	const Message *message = message_from_entry(entry, &rank, &is_ranked);
	const TupleTableSlot *decoded;
	Bitmapset *columns;

	if (!is_ranked || message->key.data == NULL ||
		!strings_contain(stream->call->topics, message->topic) ||
		decode(self, message->key) == NULL)
		return NULL;
	columns = bms_add_members(filled_columns(self), stream->added);
	if (self->rereader == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);
		KafkaCall *call = palloc(sizeof(KafkaCall));

		*call = *stream->call;
		call->wanted = bms_make_singleton(0);
		self->rereader = rereader_create(call, self->registry);
		self->rejected = MakeSingleTupleTableSlot(stream->desc, &TTSOpsVirtual);
		MemoryContextSwitchTo(previous);
	}
	if ((decoded = rereader_salvage(self->rereader, message)) == NULL)
		return NULL;

	ExecStoreAllNullTuple(self->rejected);
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		if (stream->origins[i] >= 0)
			put_key_column(self, self->rejected, decoded, i);
	}
	put_added_column(self, ADDED_SEQ, Int64GetDatum(rank.seq));
	put_added_column(self, ADDED_POSITION, Int64GetDatum(rank.position));
	put_added_column(self, ADDED_UNCHANGED, strings_to_array(unchanged_in_stream(stream, decoded)));
	return self->rejected;
}
