/*
 * Making rows of Kafka's messages.
 *
 * A message becomes one row or one fault, unless it is of a type that is not wanted.  Nothing in
 * its bytes raises an error, so an error means that the message is worth trying again.  Throughout,
 * a fault is a phrase that says what is wrong, and NULL means that nothing is.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/jsonb.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "format/debezium/envelope.h"
#include "format/message/extras.h"
#include "format/message/filler.h"
#include "format/message/recordtype.h"
#include "format/value/input.h"
#include "format/value/json.h"
#include "format/value/utf8.h"
#include "util/desc.h"

#define UNTYPED "it is of no known record type"

struct MessageDecoder
{
	MessageOptions options;
	TupleTableSlot *row;
	bool *is_wanted;
	bool has_only_value; /* its one column has the name for what has no fields */
	bool has_payload;	 /* a column has the name of that member of Kafka Connect's wrapper */
	bool keeps_wrapper;	 /* the columns are those of the wrapper itself */
	bool reads_keys;	 /* of all messages, and not only of tombstones */
	const MessageFormatRoutine *json; /* for keys whose format is not known */
	RecordType type;
	Schemas schemas;
	Filler *filler;
	Extras extras;
};

/* A message on its way to being a row. */
typedef struct Decoding
{
	const Message *message;
	bool is_deleted;
	Document value;
	ChangeEvent event;
} Decoding;

/* The value of the message's last header of this name, or a null if it has none. */
Slice
message_find_header(const Message *message, const char *name)
{
	for (int i = message->header_count - 1; i >= 0; i--)
	{
		if (strcmp(message->headers[i].name, name) == 0)
			return message->headers[i].value;
	}
	return (Slice){NULL};
}

/* The decoder lasts as long as the current memory context. */
MessageDecoder *
message_decoder_create(const MessageOptions *options, TupleDesc desc, const Bitmapset *wanted,
					   SchemaFinder finder, void *arg)
{
	MessageDecoder *self = palloc0(sizeof(MessageDecoder));
	int width = message_check_columns(desc, options);

	self->options = *options;
	self->options.record = options->record ? pstrdup(options->record) : NULL;
	self->options.key_column = options->key_column ? pstrdup(options->key_column) : NULL;
	self->options.text.is_of_message = true;
	self->row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self->is_wanted = palloc(sizeof(bool) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
		self->is_wanted[i] = bms_is_member(0, wanted) || bms_is_member(i + 1, wanted);
	self->has_only_value =
		width == 1 && strcmp(NameStr(TupleDescAttr(desc, 0)->attname), VALUE_COLUMN) == 0;
	self->has_payload = !options->is_debezium && column_index(desc, "payload") >= 0;
	self->keeps_wrapper = self->has_payload && options->reader == NULL &&
						  width == 1 + (column_index(desc, "schema") >= 0);
	self->reads_keys =
		message_format_has_fields(options->key_format) || options->key_column != NULL;
	self->json = message_format_by_name("json");
	schemas_init(&self->schemas, finder, arg);
	self->filler = filler_create(&self->options, &self->schemas, self->row, width, self->is_wanted);
	self->extras = extras_create(self->row, self->is_wanted, width);
	self->type.options = &self->options;
	self->type.is_wanted = options->record != NULL || self->extras.is_wanted[EXTRA_RECORD];
	return self;
}

static const char *
open_document(const MessageDecoder *self, const Message *message, bool is_key, Document *document)
{
	*document = (Document){is_key ? self->options.key_format : self->options.format,
						   .topic = message->topic, .is_key = is_key};
	return document_open(document, is_key ? message->key : message->value,
						 message_find_header(message, document_id_header(is_key)));
}

/* Columns that were taken from a schema are read by each message's JSON Schema, and others not. */
static const char *
find_schema(MessageDecoder *self, Document *document)
{
	const char *fault = document_identify(document, &self->schemas);

	if (self->options.reader != NULL || document->schema == NULL ||
		document->schema->format != self->json)
		return fault;
	document->type = NULL;
	return NULL;
}

/* JSON with declared columns can do without its schema, and asks the registry only for a name. */
static const char *
identify(MessageDecoder *self, Document *document)
{
	const char *fault;

	if (document->format->needs_registry ||
		(self->options.reader != NULL && self->schemas.finder != NULL))
		return document_identify(document, &self->schemas);
	if (self->options.reader != NULL && document->id.data != NULL)
		return "it names a schema, and the server has no schema registry";
	if (self->schemas.finder == NULL || !record_type_is_needed(&self->type))
		return NULL;
	fault = find_schema(self, document);
	return document->schema == NULL && self->options.record == NULL ? NULL : fault;
}

/* Go by the JSON Schema that the document has named. */
static const char *
adopt_schema(Document *document)
{
	Field checked;

	document->typing = TYPING_CONNECT;

	/* An object is checked when it is taken apart. */
	if (json_is_object(&document->json) && type_has_fields(document->type))
		return NULL;
	if (!json_read(document->json.json, document->json.json_length, &checked, NULL))
		return document_explain(document);
	document->json = checked;
	return NULL;
}

/* Read the document, and if it is Kafka Connect's wrapper in JSON, go on to its payload. */
static const char *
read_payload(MessageDecoder *self, Document *document)
{
	const char *fault = document_read(document);

	if (fault != NULL || document_is_typed(document))
		return fault;
	if (document->type != NULL)
		return adopt_schema(document);
	if (self->options.is_debezium)
		document->typing = TYPING_BY_COLUMN;
	if (document->is_key)
		return document_unwrap(document, &self->schemas);
	if (!self->keeps_wrapper)
		fault = document_unwrap(document, &self->schemas);

	/* A row may have a payload and a schema of its own. */
	return self->has_payload ? NULL : fault;
}

/*
 * Does a key seem to have the id of a schema?  No schema has the number 0, whereas a small binary
 * integer starts as if it had.
 */
static bool
looks_registered(const MessageDecoder *self, const Document *key)
{
	static const char zeros[NUMBER_ID_BYTES] = {0};

	return key->id.data != NULL && self->schemas.finder != NULL &&
		   memcmp(key->id.data, zeros, NUMBER_ID_BYTES) != 0;
}

/* Read a key by key_format.  Without that, by its registered schema, or else as a JSON object. */
static const char *
open_key(MessageDecoder *self, const Decoding *decoding, Document *key)
{
	const char *fault = open_document(self, decoding->message, true, key);
	bool is_guessed = false;
	Field checked;

	if (fault != NULL)
		return fault;
	if (key->format != NULL)
		fault = identify(self, key);
	else if (looks_registered(self, key))
	{
		fault = find_schema(self, key);
		if (fault == NULL)
			key->format = key->schema->format;
	}
	else
	{
		key->format = self->json;
		is_guessed = true;
	}
	if (fault == NULL)
		fault = read_payload(self, key);
	if (fault != NULL || document_is_typed(key))
		return fault;

	/* A bare key such as 7 or "a" is text, unless key_format says that it is JSON. */
	if (is_guessed && !key->was_wrapped && !json_is_object(&key->json))
		return "it is not a JSON object";
	if (!json_read(key->json.json, key->json.json_length, &checked, NULL))
		return document_explain(key);
	key->json = checked;
	return NULL;
}

/*
 * A binary bigint or UUID may happen to decode by some other topic's schema.  A key of
 * their size counts as typed only if a sink wrote it, or if its topic is known to have such keys.
 */
static bool
may_be_binary(MessageDecoder *self, const Message *message, const Document *key)
{
	return key->typing == TYPING_DECODED && key->id.data == message->key.data &&
		   (message->key.length == sizeof(int64) || message->key.length == UUID_LEN) &&
		   type_of_field(key->type, RECORD_FIELD) == NULL &&
		   !schemas_have_keys(&self->schemas, message->topic);
}

/* A key that is not to be decoded, or that only looked as if it could be, is left unread. */
static const char *
read_key(MessageDecoder *self, const Decoding *decoding, Document *key)
{
	const MessageFormatRoutine *stated = self->options.key_format;
	const char *fault;

	*key = (Document){.json = {FIELD_NULL}};
	if (decoding->message->key.data == NULL ||
		(stated != NULL && !message_format_has_fields(stated)))
		return NULL;
	fault = open_key(self, decoding, key);
	if (fault != NULL)
	{
		*key = (Document){.json = {FIELD_NULL}};
		return stated ? psprintf("in its key, %s", fault) : NULL;
	}
	if (stated == NULL && may_be_binary(self, decoding->message, key))
		return "its key is ambiguous without key_format";
	return NULL;
}

/* Fill columns from a key: by its fields if it has any, and otherwise key_column. */
static const char *
put_key(MessageDecoder *self, const Decoding *decoding, const Document *key)
{
	Slice bytes = decoding->message->key;
	const char *fault = NULL;

	if (!message_format_has_fields(self->options.format) || bytes.data == NULL)
		return NULL;
	if (document_is_object(key))
		fault = filler_put_fields(self->filler, key);
	else if (self->options.key_column != NULL && (fault = document_check_size(bytes)) == NULL)
		fault = filler_put_key(self->filler, key, bytes);
	return fault ? psprintf("in its key, %s", fault) : NULL;
}

static const char *
read_and_put_key(MessageDecoder *self, const Decoding *decoding)
{
	Document key;
	const char *fault = read_key(self, decoding, &key);

	return fault ? fault : put_key(self, decoding, &key);
}

/* Make a deleted row from the key alone.  The place is that of the partition's last event. */
static const char *
decode_tombstone(MessageDecoder *self, Decoding *decoding, const LogPlace *place)
{
	Document key;
	const char *fault = read_key(self, decoding, &key);

	if (fault != NULL)
		return fault;
	if (record_type_is_needed(&self->type))
		record_type_try_key(&self->type, decoding->message, &key);
	if (record_type_is_missing(&self->type))
		return "it is a tombstone of no known record type";

	/* With no event before it, its time is the earliest; a null could not be ranked at all. */
	decoding->is_deleted = true;
	decoding->event = (ChangeEvent){.op = DEBEZIUM_DELETE, .place = *place};
	if (place->at == 0)
		TIMESTAMP_NOBEGIN(decoding->event.place.at);
	return self->type.is_other ? NULL : put_key(self, decoding, &key);
}

/* Fill the columns from the value, then from the key, and then from the reader's defaults. */
static const char *
put_row(MessageDecoder *self, const Decoding *decoding, const Document *row, bool is_whole)
{
	const char *fault =
		is_whole ? filler_put_whole(self->filler, row) : filler_put_fields(self->filler, row);

	if (fault == NULL && self->reads_keys)
		fault = read_and_put_key(self, decoding);
	if (fault == NULL)
		fault = filler_check_match(self->filler, row);
	if (fault != NULL)
		return fault;

	/* Debezium lacks a field only for a row that is older than its column, whatever the format. */
	if (row->typing == TYPING_DECODED || (self->options.is_debezium && row->type != NULL))
		return filler_put_defaults(self->filler, row->type);
	return NULL;
}

static const char *
decode_event(MessageDecoder *self, Decoding *decoding, const Document *value, LogPlace *place)
{
	ChangeEvent *event = &decoding->event;
	const char *fault = debezium_read_event(value, self->options.reads_old_rows, event);

	event->row.event = &value->json;
	*place = event->place;

	/* Repeats are looked for only to give them their position, and never in a snapshot. */
	if (place->op != 0 && place->op != DEBEZIUM_SNAPSHOT &&
		self->extras.is_wanted[EXTRA_SOURCE_POSITION])
		place->digest = debezium_digest(event);
	if (fault != NULL || event->op == DEBEZIUM_TRUNCATE)
		return fault;
	decoding->is_deleted = event->op == DEBEZIUM_DELETE;
	if (document_is_null(&event->row))
		return read_and_put_key(self, decoding);
	return put_row(self, decoding, &event->row, false);
}

/*
 * Does all of the value go in the column "value"?  It does if its schema has no fields, and for a
 * union of records from which the option record has chosen none.
 */
static bool
is_taken_whole(const MessageDecoder *self, const Document *value)
{
	if (value->typing == TYPING_CONNECT)
		return !json_is_object(&value->json) ||
			   (self->options.reader != NULL && !type_has_fields(value->type));
	return value->typing == TYPING_DECODED &&
		   (!type_has_fields(value->type) ||
			(self->has_only_value && self->options.record == NULL &&
			 type_without_null(value->schema->root)->kind == SCHEMA_UNION));
}

/*
 * Decode a row that has no event around it.  Debezium's flat row does not say whether it was
 * inserted or updated.
 */
static const char *
decode_row(MessageDecoder *self, Decoding *decoding, const Document *value)
{
	const char *fault = put_row(self, decoding, value, is_taken_whole(self, value));

	decoding->is_deleted = filler_is_marked_deleted(self->filler);
	if (self->options.is_flat)
		decoding->event =
			(ChangeEvent){.op = decoding->is_deleted ? DEBEZIUM_DELETE : DEBEZIUM_UPDATE};
	return fault;
}

/*
 * Find the value's record type if that is needed, and read it unless it is known to be of another.
 */
static const char *
read_value(MessageDecoder *self, Decoding *decoding, Document *value)
{
	bool has_events = self->options.is_debezium && !self->options.is_flat;
	bool finds_type = record_type_is_needed(&self->type);
	const char *fault = open_document(self, decoding->message, false, value);

	if (fault == NULL)
		fault = identify(self, value);
	if (fault != NULL)
		return fault;
	if (finds_type)
		record_type_try(&self->type, value->name);
	if (self->type.is_other && !has_events)
		return NULL;
	if ((fault = read_payload(self, value)) != NULL)
		return self->type.is_other ? NULL : fault;
	if (finds_type && value->was_wrapped)
		record_type_try(&self->type, value->name);
	if (finds_type && has_events)
		record_type_try_event(&self->type, decoding->message, value);
	return NULL;
}

/*
 * Is the value a null?  Kafka Connect writes a tombstone that has a schema so, as for a flattened
 * delete.
 */
static bool
stands_for_tombstone(const MessageDecoder *self, const Document *value)
{
	const Field *json = &value->json;

	if (!value->was_wrapped && !self->options.is_debezium)
		return false;
	if (document_is_typed(value))
		return document_is_null(value);

	/* Until it has been taken apart, all JSON counts as nested. */
	return json->json_length == (int) strlen("null") &&
		   memcmp(json->json, "null", json->json_length) == 0;
}

static const char *
decode_fields(MessageDecoder *self, Decoding *decoding, LogPlace *place)
{
	Document *value = &decoding->value;
	const char *fault = read_value(self, decoding, value);
	Field json;

	if (fault != NULL || self->type.is_other)
		return fault;
	if (stands_for_tombstone(self, value))
		return decode_tombstone(self, decoding, place);
	if (record_type_is_missing(&self->type))
		fault = UNTYPED;
	else if (self->options.is_debezium && !self->options.is_flat)
		fault = decode_event(self, decoding, value, place);
	else
		fault = decode_row(self, decoding, value);

	if (fault == NULL || !self->options.is_debezium)
		return fault;

	/* Debezium also sends messages that are about no row, and nothing is lost with them. */
	json = document_json(value);
	if (!envelope_is_notice(&json))
		return fault;
	self->type.is_other = true;
	return NULL;
}

/* Decode a message of a format that has no fields. */
static const char *
decode_whole(MessageDecoder *self, Decoding *decoding)
{
	Slice value = decoding->message->value;
	const char *fault;

	if (record_type_is_missing(&self->type))
		return UNTYPED;
	if ((fault = document_check_size(value)) != NULL)
		return fault;
	if (self->options.format->value_type == TEXTOID)
		fault = filler_put_text(self->filler, value);
	else if (self->is_wanted[0])
	{
		self->row->tts_values[0] = slice_to_bytea(value);
		self->row->tts_isnull[0] = false;
	}
	return fault == NULL && self->reads_keys ? read_and_put_key(self, decoding) : fault;
}

static const char *
decode(MessageDecoder *self, Decoding *decoding, LogPlace *place)
{
	const char *fault = record_type_begin(&self->type, decoding->message);

	if (fault != NULL || self->type.is_other)
		return fault;
	schemas_trim(&self->schemas);
	(void) ExecClearTuple(self->row);
	filler_begin(self->filler);
	if (decoding->message->value.data == NULL)
		fault = decode_tombstone(self, decoding, place);
	else if (message_format_has_fields(self->options.format))
		fault = decode_fields(self, decoding, place);
	else
		fault = decode_whole(self, decoding);
	if (fault != NULL || self->type.is_other)
		return fault;

	fault =
		extras_put_message(&self->extras, decoding->message, self->type.name, decoding->is_deleted);
	if (self->options.is_debezium)
		extras_put_event(&self->extras, &decoding->event, filler_unchanged(self->filler));
	return fault;
}

/*
 * Decode a message, and set either the row or the fault.  The place comes with the time to give a
 * tombstone, and is replaced if the message is a change event.
 *
 * Call in a short-lived memory context.  The row lasts as long as that does, or until the next
 * call.
 */
Decoded
message_decode(MessageDecoder *self, const Message *message, LogPlace *place, TupleTableSlot **row,
			   char **fault)
{
	Decoding decoding;
	const char *found;

	/* The value and the event are large, and are set before they are used. */
	decoding.message = message;
	decoding.is_deleted = false;
	if ((found = decode(self, &decoding, place)) != NULL)
	{
		*fault = pstrdup(found);
		return DECODED_FAULT;
	}
	if (self->type.is_other)
		return DECODED_OTHER;
	*row = ExecStoreVirtualTuple(self->row);
	return DECODED_ROW;
}

/*
 * Read a message's value, and its key unless that is NULL, as far as to know their types.  Returns
 * false for a tombstone, a fault or another record type.  Call in a short-lived memory context.
 */
bool
message_open(MessageDecoder *self, const Message *message, Document *value, Document *key)
{
	Decoding decoding = {message};

	schemas_trim(&self->schemas);
	if (message->value.data == NULL || record_type_begin(&self->type, message) != NULL ||
		self->type.is_other || read_value(self, &decoding, value) != NULL)
		return false;
	if (self->type.is_other || record_type_is_missing(&self->type))
		return false;
	return key == NULL || read_key(self, &decoding, key) == NULL;
}

/* Set the message's value as valid JSON, or return false. */
static bool
read_to_show(MessageDecoder *self, const Message *message, Field *json)
{
	Document value;

	if (open_document(self, message, false, &value) != NULL)
		return false;
	if (value.format->needs_registry &&
		(self->schemas.finder == NULL || document_identify(&value, &self->schemas) != NULL))
		return false;
	if (document_read(&value) != NULL)
		return false;
	*json = document_json(&value);
	return json_read(json->json, json->json_length, &(Field){0}, NULL);
}

/* The message's value as jsonb, or 0 if it makes none.  Call in a short-lived memory context. */
Datum
message_show(MessageDecoder *self, const Message *message)
{
	Slice text = message->value;
	StringInfoData json;
	TypeInput input;
	Field value;
	Datum result;

	if (text.data == NULL || document_check_size(text) != NULL)
		return (Datum) 0;
	schemas_trim(&self->schemas);
	initStringInfo(&json);
	if (message_format_has_fields(self->options.format) && read_to_show(self, message, &value))
		appendBinaryStringInfo(&json, value.json, value.json_length);
	else if (self->options.format->value_type == TEXTOID &&
			 utf8_to_server(&text.data, &text.length) == NULL)
		json_put_string(&json, text.data, text.length);
	input_init(&input, JSONBOID, -1);
	return json.len > 0 && input_try(&input, json.data, &result) ? result : (Datum) 0;
}

/* Has the key of the tombstone that was last decoded filled this column, if only with a null? */
bool
message_key_fills(const MessageDecoder *self, int column)
{
	return !self->row->tts_isnull[column] || filler_is_given_by_key(self->filler, column);
}

struct Filler *
message_decoder_filler(const MessageDecoder *self)
{
	return self->filler;
}
