/*
 * The key or the value of a message, or a member of one.
 *
 * A document is opened, identified and read.  The steps are apart so that a message of a type that
 * is not wanted costs only the first two.  Its users need not know whether it is JSON or typed.
 */
#include "postgres.h"

#include "format/document/document.h"
#include "format/value/bounds.h"
#include "format/value/json.h"
#include "util/compat.h"

/* As in json_pick(). */
#define MAX_PICKED 32

/* Of a detail that quotes a token, which may be of any length. */
#define MAX_DETAIL_BYTES 200

/*
 * Find the id of the schema: in the value of document_id_header(), or else at the start of the
 * bytes.  The caller has set the document's format, topic and is_key, and zeroed the rest.
 */
const char *
document_open(Document *self, Slice bytes, Slice id_header)
{
	self->bytes = bytes;
	if (id_header.data != NULL)
	{
		bool is_guid = id_header.length >= GUID_ID_BYTES && *id_header.data == ID_OF_GUID;
		int length = is_guid ? GUID_ID_BYTES : NUMBER_ID_BYTES;
		bool may_go_on = self->format == NULL || self->format->extends_id;

		if ((!is_guid && !schemas_is_framed(id_header)) ||
			(id_header.length > length && !may_go_on))
			return psprintf("header %s is not the id of a schema",
							document_id_header(self->is_key));
		self->id = (Slice){id_header.data, length};
		self->after_id = (Slice){id_header.data + length, id_header.length - length};
	}
	else if (schemas_is_framed(bytes))
	{
		self->id = (Slice){bytes.data, NUMBER_ID_BYTES};
		self->bytes = schemas_without_frame(bytes);
	}
	return NULL;
}

/* Find the document's schema, type and name, if it has an id.  This may ask the registry. */
const char *
document_identify(Document *self, Schemas *schemas)
{
	const char *fault;

	if (self->id.data == NULL)
		return NULL;
	if (schemas->finder == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot read %s without a schema registry", self->format->title),
				errhint("Give the server the option \"schema.registry.url\"."));
	self->schema = schemas_find(schemas, self->id, self->topic, self->is_key);
	if (self->schema == NULL)
		return psprintf("schema %s is not in the registry", schemas_describe_id(self->id));
	fault = self->schema->fault;
	self->type = self->schema->root;

	/* With a schema of another format, the first bytes mean nothing; document_read() says so. */
	if (self->type != NULL && self->schema->format->choose_type != NULL &&
		(self->format == NULL || self->format == self->schema->format))
		fault = self->schema->format->choose_type(self);
	self->name = self->type ? self->type->name : self->schema->title;
	return fault;
}

const char *
document_check_size(Slice bytes)
{
	if (bytes.length > MEGABYTES(MAX_MESSAGE_MB))
		return psprintf("it is larger than the limit of %d MB", MAX_MESSAGE_MB);
	return NULL;
}

/* If the format needs a registry, document_identify() must have found no fault. */
const char *
document_read(Document *self)
{
	const KnownSchema *schema = self->schema;
	const char *fault = document_check_size(self->bytes);

	if (fault != NULL)
		return fault;
	if (schema == NULL && self->format->needs_registry)
		return "it does not start with the id of a schema";
	if (schema != NULL && schema->format != self->format)
		return psprintf("schema %s is %s, and the format is %s", schema->id,
						schema->format->schema_noun, self->format->title);
	fault = self->format->read(self);
	if (fault == NULL && document_is_typed(self))
		self->typing = TYPING_DECODED;
	return fault;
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

/* Write a value of a typed document as JSON. */
Field
document_value_as_json(const Document *self, const TypedValue *value)
{
	Field field = {FIELD_NULL};
	StringInfoData text;

	initStringInfo(&text);
	self->format->to_json(value, &text);
	json_set_field(&field, text.data, text.len);
	return field;
}

/* The document as JSON.  A typed one is written anew at each call. */
Field
document_json(const Document *self)
{
	return document_is_typed(self) ? document_value_as_json(self, &self->typed) : self->json;
}

/* The fields of a typed record, in the order of its type.  NULL for any other document. */
const TypedValue *
document_members(const Document *self)
{
	int count;

	if (self->members != NULL || !type_has_fields(self->typed.type))
		return self->members;
	return self->format->split(&self->typed, &count);
}

/*
 * Find the named fields of a typed record; NULL for one that it lacks.  False if the document is no
 * typed record, or has one of the names twice.
 */
static bool
pick_typed(const Document *self, const char *const *names, int count, const TypedValue **found)
{
	const TypedValue *members = document_members(self);

	Assert(count <= MAX_PICKED);
	if (members == NULL)
		return false;
	memset(found, 0, sizeof(TypedValue *) * count);
	foreach_ptr(SchemaField, field, self->typed.type->members)
	{
		for (int i = 0; i < count; i++)
		{
			if (*field->name != *names[i] || strcmp(field->name, names[i]) != 0)
				continue;
			if (found[i] != NULL)
				return false;
			found[i] = &members[foreach_current_index(field)];
		}
	}
	return true;
}

/* Do as json_pick() does.  Of a typed record, only the named fields are written as JSON. */
bool
document_pick_json(const Document *self, const char *const *names, int count, Field *members)
{
	const TypedValue *found[MAX_PICKED];
	Field json;

	if (!pick_typed(self, names, count, found))
	{
		json = document_json(self);
		return json_pick(&json, names, count, members);
	}
	for (int i = 0; i < count; i++)
		members[i] = found[i] ? document_value_as_json(self, found[i]) : (Field){FIELD_NULL};
	return true;
}

/* Like document_pick_json(), but each member is a document, and those of a typed record stay typed.
 */
bool
document_pick(const Document *self, const char *const *names, int count, Document *members)
{
	const TypedValue *found[MAX_PICKED];
	Field json[MAX_PICKED];
	bool is_typed = pick_typed(self, names, count, found);

	if (!is_typed && !document_pick_json(self, names, count, json))
		return false;
	for (int i = 0; i < count; i++)
	{
		Document *member = &members[i];

		*member = *self;
		member->type = type_of_field(self->type, names[i]);
		member->json = is_typed ? (Field){FIELD_NULL} : json[i];
		member->typed = is_typed && found[i] != NULL ? *found[i] : (TypedValue){NULL};
		member->members = NULL;
	}
	return true;
}

/* Return why the document could not be taken apart as an object. */
const char *
document_explain(const Document *self)
{
	Field json = document_json(self);
	JsonFault fault;
	Field whole;
	Record members;
	int length;

	if (json_read(json.json, json.json_length, &whole, &fault))
	{
		if (!json_is_object(&whole))
			return "it is not a JSON object";
		if (json_members(&whole, &members))
			return "a field is given twice";
		return psprintf("it has more fields than the limit of %d", MAX_ARRAY_ELEMENTS);
	}

	/* The sentence becomes a phrase.  Some servers end a token in the middle of a character. */
	length = Min((int) strlen(fault.detail) - 1, MAX_DETAIL_BYTES);
	length = pg_encoding_verifymbstr(GetDatabaseEncoding(), fault.detail, length);
	return psprintf("it is not valid JSON: %c%s", pg_ascii_tolower(*fault.detail),
					pnstrdup(fault.detail + 1, length - 1));
}
