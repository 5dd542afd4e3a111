/*
 * The columns that a row of a message has after its own.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "format/message/extras.h"
#include "format/value/number.h"
#include "format/value/utf8.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"

static const struct
{
	const char *name;
	Oid type;
} extras[EXTRA_COUNT] = {{"_topic", TEXTOID},
						 {"_partition", INT4OID},
						 {"_offset", INT8OID},
						 {"_timestamp", TIMESTAMPTZOID},
						 {"_key", BYTEAOID},
						 {"_headers", JSONBOID},
						 {"_record", TEXTOID},
						 {"_seq", INT8OID},
						 {DELETED_COLUMN, BOOLOID},
						 {"_op", TEXTOID},
						 {"_source_timestamp", TIMESTAMPTZOID},
						 {"_source_position", INT8OID},
						 {UNCHANGED_COLUMN, TEXTARRAYOID}};

static int
count_extras(const MessageOptions *options)
{
	return options->is_debezium ? EXTRA_COUNT : EXTRA_OP;
}

/* The descriptor of a row, from that of its own columns. */
TupleDesc
message_add_columns(TupleDesc columns, const MessageOptions *options)
{
	TupleDesc desc = columns_extend(columns, count_extras(options));

	for (int i = 0; i < count_extras(options); i++)
		TupleDescInitEntry(desc, (AttrNumber) (columns->natts + i + 1), extras[i].name,
						   extras[i].type, -1, 0);
	return desc;
}

/* Is it the name of a column that message_add_columns() may add? */
bool
message_has_column(const char *name)
{
	for (int i = 0; i < EXTRA_COUNT; i++)
	{
		if (strcmp(name, extras[i].name) == 0)
			return true;
	}
	return false;
}

/* Refuse a descriptor that message_add_columns() could not have made, or count its own columns. */
int
message_check_columns(TupleDesc desc, const MessageOptions *options)
{
	int width = desc->natts - count_extras(options);
	bool is_right = width > 0;

	for (int i = 0; is_right && i < count_extras(options); i++)
		is_right = TupleDescAttr(desc, width + i)->atttypid == extras[i].type;
	for (int i = 0; is_right && i < width; i++)
	{
		char kind = get_typtype(TupleDescAttr(desc, i)->atttypid);

		is_right = !TupleDescAttr(desc, i)->attisdropped && kind != TYPTYPE_DOMAIN &&
				   kind != TYPTYPE_PSEUDO;
	}
	if (!is_right)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("these are not the columns of a message"),
				errhint("Call read_kafka in the query of a dataset."));
	if ((!message_format_has_fields(options->format) && width > 1) ||
		(options->format->value_type == BYTEAOID && TupleDescAttr(desc, 0)->atttypid != BYTEAOID))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("formats 'text' and 'bytes' give just one column, of text or bytea"),
				errhint("Leave out the option schema."));
	return width;
}

/* For a row that has so many columns of its own. */
Extras
extras_create(TupleTableSlot *row, const bool *is_wanted, int width)
{
	return (Extras){row->tts_values + width, row->tts_isnull + width, is_wanted + width,
					row->tts_tupleDescriptor->natts - width,
					JsonbPGetDatum(JsonbValueToJsonb(&(JsonbValue){.type = jbvObject}))};
}

Datum
slice_to_bytea(Slice bytes)
{
	return PointerGetDatum(cstring_to_text_with_len(bytes.data, bytes.length));
}

/*
 * Make a JSON string of bytes: their text if they are valid UTF-8, and otherwise as a bytea is
 * written.
 */
static JsonbValue
show_bytes(Slice bytes)
{
	JsonbValue value = {.type = bytes.data ? jbvString : jbvNull};

	if (bytes.data != NULL && utf8_to_server(&bytes.data, &bytes.length) != NULL)
	{
		char *hex = palloc(2 + (2 * bytes.length));

		hex[0] = '\\';
		hex[1] = 'x';
		bytes = (Slice){hex, 2 + (int) hex_encode(bytes.data, bytes.length, hex + 2)};
	}
	value.val.string.val = unconstify(char *, bytes.data);
	value.val.string.len = bytes.length;
	return value;
}

/* Make a jsonb object of the headers.  Of several with one name, the last is kept. */
static Datum
show_headers(const Message *message)
{
	JsonbParseState *state = NULL;

	(void) pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < message->header_count; i++)
	{
		const Header *header = &message->headers[i];
		JsonbValue name = show_bytes((Slice){header->name, (int) strlen(header->name)});
		JsonbValue value = show_bytes(header->value);

		(void) pushJsonbValue(&state, WJB_KEY, &name);
		(void) pushJsonbValue(&state, WJB_VALUE, &value);
	}
	return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)));
}

static const char *
check_headers(const Message *message)
{
	int64 size = 0;

	for (int i = 0; i < message->header_count; i++)
		size += (int64) strlen(message->headers[i].name) + message->headers[i].value.length + 1;
	return document_check_size((Slice){NULL, (int) Min(size, PG_INT32_MAX)});
}

static inline void
put(const Extras *self, Extra column, Datum value)
{
	self->values[column] = value;
	self->nulls[column] = false;
}

/* The record is the name of the message's type, or NULL.  Returns NULL, or what is wrong. */
const char *
extras_put_message(const Extras *self, const Message *message, const char *record, bool is_deleted)
{
	const bool *is_wanted = self->is_wanted;
	Slice header = is_wanted[EXTRA_SEQ] ? message_find_header(message, SEQ_HEADER) : (Slice){NULL};
	int64 seq = message->offset;
	const char *fault;
	TimestampTz at;

	if (header.data != NULL && !number_to_int64(header.data, header.length, &seq))
		return "header " SEQ_HEADER " is not a bigint";
	if (is_wanted[EXTRA_HEADERS] && (fault = check_headers(message)) != NULL)
		return fault;

	memset(self->nulls, true, sizeof(bool) * self->count);
	put(self, EXTRA_PARTITION, Int32GetDatum(message->partition));
	put(self, EXTRA_OFFSET, Int64GetDatum(message->offset));
	put(self, EXTRA_SEQ, Int64GetDatum(seq));
	put(self, EXTRA_DELETED, BoolGetDatum(is_deleted));
	if (is_wanted[EXTRA_TOPIC])
		put(self, EXTRA_TOPIC, CStringGetTextDatum(message->topic));
	if (is_wanted[EXTRA_TIMESTAMP] && message->timestamp != -1 &&
		logical_to_timestamp(message->timestamp, MILLIS, &at))
		put(self, EXTRA_TIMESTAMP, TimestampTzGetDatum(at));
	if (is_wanted[EXTRA_KEY] && message->key.data != NULL)
		put(self, EXTRA_KEY, slice_to_bytea(message->key));
	if (is_wanted[EXTRA_HEADERS])
		put(self, EXTRA_HEADERS,
			message->header_count > 0 ? show_headers(message) : self->no_headers);
	if (is_wanted[EXTRA_RECORD] && record != NULL)
		put(self, EXTRA_RECORD, CStringGetTextDatum(record));
	return NULL;
}

/* Call after extras_put_message().  The row's ranks are raised later, where that is needed. */
void
extras_put_event(const Extras *self, const ChangeEvent *event, List *unchanged)
{
	put(self, EXTRA_OP, PointerGetDatum(cstring_to_text_with_len(&event->op, 1)));
	if (event->place.at != 0)
		put(self, EXTRA_SOURCE_TIMESTAMP, TimestampTzGetDatum(event->place.at));
	put(self, EXTRA_SOURCE_POSITION, Int64GetDatum(event->place.mark.position));
	if (unchanged != NIL)
		put(self, EXTRA_UNCHANGED, strings_to_array(unchanged));
}
