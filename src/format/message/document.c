/*
 * The key or the value of a message, as JSON.
 *
 * The steps are apart so that a message of a type that is not wanted costs only the first ones.
 */
#include "postgres.h"

#include "format/avro/decode.h"
#include "format/message/document.h"
#include "format/value/bounds.h"
#include "format/value/json.h"
#include "format/value/utf8.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Of a detail that quotes a token, which may be of any length. */
#define MAX_DETAIL_BYTES 200

/* The value of the last that has this name.  A null if there is none. */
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

/* Find the id of the schema, in a header or else at the start of the bytes. */
const char *
document_open(Document *self, const Message *message, bool is_key)
{
	const char *header = is_key ? "__key_schema_id" : "__value_schema_id";
	Slice bytes = is_key ? message->key : message->value;
	Slice id = message_find_header(message, header);

	*self = (Document){bytes, .topic = message->topic, .is_key = is_key};
	if (id.data != NULL)
	{
		if ((id.length != NUMBER_ID_BYTES || *id.data != ID_OF_NUMBER) &&
			(id.length != GUID_ID_BYTES || *id.data != ID_OF_GUID))
			return psprintf("header %s is not the id of a schema", header);
		self->id = id;
	}
	else if (bytes.length >= NUMBER_ID_BYTES && *bytes.data == ID_OF_NUMBER)
	{
		self->id = (Slice){bytes.data, NUMBER_ID_BYTES};
		self->bytes = (Slice){bytes.data + NUMBER_ID_BYTES, bytes.length - NUMBER_ID_BYTES};
	}
	return NULL;
}

/* Find the schema, if it has an id.  In a union of records, the branch is its type. */
const char *
document_identify(Document *self, Schemas *schemas)
{
	if (self->id.data == NULL)
		return NULL;
	if ((self->schema = schemas_find(schemas, self->id, self->topic, self->is_key)) == NULL)
		return psprintf("schema %s is not in the registry", schemas_describe_id(self->id));
	if (self->schema->root != NULL)
		self->type = avro_take_branch(self->schema->root, &self->bytes);
	self->name = self->type ? self->type->name : self->schema->title;
	if (self->type != NULL && self->type->kind == AVRO_UNION)
		return "it is not valid Avro: a union has no such branch";
	return self->schema->fault;
}

const char *
document_check_size(Slice bytes)
{
	return bytes.length <= MEGABYTES(MAX_MESSAGE_MB) ?
			   NULL :
			   psprintf("it is larger than the limit of %d MB", MAX_MESSAGE_MB);
}

/* The syntax is left to whoever takes the object apart. */
const char *
document_read_json(Document *self)
{
	int mark = (int) strlen(BYTE_ORDER_MARK);
	const char *fault = document_check_size(self->bytes);
	Slice text = self->bytes;

	if (fault != NULL)
		return fault;
	if (self->type != NULL)
		return psprintf("schema %s is Avro, and the format is JSON", self->schema->id);
	if (text.length >= mark && memcmp(text.data, BYTE_ORDER_MARK, mark) == 0)
		text = (Slice){text.data + mark, text.length - mark};
	if ((fault = utf8_to_server(&text.data, &text.length)) != NULL)
		return psprintf("it %s", fault);

	/* An object must be known by its first byte. */
	while (text.length > 0 && (uint8) *text.data <= ' ' && strchr(" \t\r\n", *text.data) != NULL)
		text = (Slice){text.data + 1, text.length - 1};
	if (text.length == 0)
		text.data = "";
	self->json = (Field){FIELD_NESTED, .json = text.data, .json_length = text.length};
	return NULL;
}

/* Is it an object whose first member is one of the two that a wrapper has? */
static bool
starts_like_wrapper(const Field *json)
{
	const char *end = json->json + json->json_length;
	const char *name = memchr(json->json, '"', json->json_length);

	return name != NULL && end - name >= (int) strlen("\"payload\"") &&
		   (memcmp(name, "\"schema\"", strlen("\"schema\"")) == 0 ||
			memcmp(name, "\"payload\"", strlen("\"payload\"")) == 0);
}

/*
 * If the JSON is Kafka Connect's wrapper, go on to its payload, and take the types of its schema.
 * After a fault the document is as it was.
 */
const char *
document_unwrap(Document *self, Schemas *schemas)
{
	const Field *schema = NULL;
	const Field *payload = NULL;
	Record members;

	if (!starts_like_wrapper(&self->json) || !json_members(&self->json, &members) ||
		members.count != 2)
		return NULL;
	for (int i = 0; i < members.count; i++)
	{
		if (strcmp(members.fields[i].name, "schema") == 0)
			schema = &members.fields[i];
		else if (strcmp(members.fields[i].name, "payload") == 0)
			payload = &members.fields[i];
	}
	if (schema == NULL || payload == NULL ||
		(schema->kind != FIELD_NULL && !json_is_object(schema)))
		return NULL;
	if (schema->kind != FIELD_NULL)
	{
		KnownSchema *known = schemas_find_connect(schemas, schema);

		if (known->fault != NULL)
			return known->fault;
		self->schema = known;
		self->type = known->root;
		self->name = self->name ? self->name : known->root->name;
		self->typing = TYPING_CONNECT;
	}
	self->json = *payload;
	self->was_wrapped = true;
	return NULL;
}

/* Call document_identify() first. */
const char *
document_read_avro(Document *self)
{
	const char *fault = document_check_size(self->bytes);
	StringInfoData text;

	if (fault != NULL)
		return fault;
	if (self->schema == NULL)
		return "it does not start with the id of a schema";
	if (self->type == NULL)
		return psprintf("schema %s is a JSON Schema, and the format is Avro", self->schema->id);
	initStringInfo(&text);
	if ((fault = avro_to_json(self->type, self->bytes, &text)) != NULL)
		return fault;
	self->typing = TYPING_AVRO;
	json_set_field(&self->json, text.data, text.len);
	return NULL;
}

/* Why some JSON could not be taken apart as an object. */
const char *
document_explain(const Field *json)
{
	JsonFault fault;
	Field whole;
	Record members;
	int length;

	if (json_read(json->json, json->json_length, &whole, &fault))
		return !json_is_object(&whole) ?
				   "it is not a JSON object" :
			   json_members(&whole, &members) ?
				   "a field is given twice" :
				   psprintf("it has more fields than the limit of %d", MAX_ARRAY_ELEMENTS);

	/* The sentence becomes a phrase.  Some servers end a token in the middle of a character. */
	length = Min((int) strlen(fault.detail) - 1, MAX_DETAIL_BYTES);
	length = pg_encoding_verifymbstr(GetDatabaseEncoding(), fault.detail, length);
	return psprintf("it is not valid JSON: %c%s", pg_ascii_tolower(*fault.detail),
					pnstrdup(fault.detail + 1, length - 1));
}
