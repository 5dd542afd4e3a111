/*
 * The schemas that a decoder has met.
 *
 * Each is parsed in a memory context under the caller's, which we adopt once nothing can fail. That
 * a schema is absent is not kept, since it may yet be registered.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/memutils.h"

#include "format/document/connect.h"
#include "format/document/schemas.h"
#include "format/value/bounds.h"
#include "util/compat.h"

#define MAX_KNOWN_SCHEMAS 500
#define MAX_KNOWN_MB 64
#define MAX_VERSIONS 50

typedef struct History
{
	const char *subject;
	List *versions;
} History;

void
schemas_init(Schemas *self, SchemaFinder finder, void *arg)
{
	*self = (Schemas){finder, arg};
	self->context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt schemas", ALLOCSET_SMALL_SIZES);
}

/* Forget all schemas if there are too many.  Call when none is in use. */
void
schemas_trim(Schemas *self)
{
	if (list_length(self->known) < MAX_KNOWN_SCHEMAS && self->bytes < MEGABYTES(MAX_KNOWN_MB))
		return;
	self->known = self->histories = NIL;
	self->bytes = 0;
	MemoryContextReset(self->context);
}

/* An id as text, in the form that a SchemaFinder takes. */
char *
schemas_describe_id(Slice id)
{
	uint32 number;

	if (*id.data == ID_OF_GUID)
		return DatumGetCString(DirectFunctionCall1(uuid_out, PointerGetDatum(id.data + 1)));
	memcpy(&number, id.data + 1, sizeof(number));
	return psprintf("%u", pg_ntoh32(number));
}

/* A schemaType for users to see: "PROTOBUF" becomes "Protobuf". */
char *
schemas_describe_type(const RegisteredSchema *schema)
{
	return asc_initcap(schema->type, strlen(schema->type));
}

static KnownSchema *
recall(const Schemas *self, Slice key, bool is_of_keys)
{
	foreach_ptr(KnownSchema, schema, self->known)
	{
		if (schema->key.length == key.length && schema->is_of_keys == is_of_keys &&
			memcmp(schema->key.data, key.data, key.length) == 0)
			return schema;
	}
	return NULL;
}

/* Create a schema, and switch to its memory context until end_schema(). */
static KnownSchema *
begin_schema(Slice key)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt schema", ALLOCSET_SMALL_SIZES);
	KnownSchema *schema;

	MemoryContextSwitchTo(context);
	schema = palloc0(sizeof(KnownSchema));
	schema->key = (Slice){memcpy(palloc(key.length), key.data, key.length), key.length};
	schema->context = context;
	return schema;
}

static KnownSchema *
end_schema(Schemas *self, KnownSchema *schema)
{
	MemoryContext callers = MemoryContextGetParent(schema->context);

	MemoryContextSwitchTo(self->context);
	self->known = lappend(self->known, schema);
	self->bytes += MemoryContextMemAllocated(schema->context, false);
	MemoryContextSetParent(schema->context, self->context);
	MemoryContextSwitchTo(callers);
	return schema;
}

static KnownSchema *
add_registered(Schemas *self, Slice key, const char *id, const RegisteredSchema *registered)
{
	KnownSchema *schema = begin_schema(key);
	const char *fault;

	schema->id = pstrdup(id);
	schema->format = message_format_by_schema_type(registered->type);
	if (schema->format == NULL)
		schema->fault = psprintf("schema %s is %s, which is not supported", id,
								 schemas_describe_type(registered));
	else if ((fault = schema->format->parse_schema(schema, registered)) != NULL)
		schema->fault = psprintf("schema %s is not valid: %s", id, fault);
	return end_schema(self, schema);
}

/*
 * Find a schema by a well-formed id, or return NULL if the registry has none.  There must be a
 * finder, and the topic must always be the same.
 */
KnownSchema *
schemas_find(Schemas *self, Slice id, const char *topic, bool is_of_keys)
{
	KnownSchema *schema = recall(self, id, is_of_keys);
	const RegisteredSchema *registered;

	if (schema != NULL)
		return schema;
	registered = self->finder(schemas_describe_id(id),
							  psprintf("%s-%s", topic, is_of_keys ? "key" : "value"),
							  LATEST_VERSION, self->arg);
	if (registered == NULL)
		return NULL;
	schema = add_registered(self, id, schemas_describe_id(id), registered);
	schema->is_of_keys = is_of_keys;
	return schema;
}

/* List the KnownSchemas of a subject's last versions, newest first.  There must be a finder. */
List *
schemas_list_versions(Schemas *self, const char *subject)
{
	const RegisteredSchema *registered;
	List *versions = NIL;
	MemoryContext callers;
	History *history;
	int latest;

	foreach_ptr(History, known, self->histories)
	{
		if (strcmp(known->subject, subject) == 0)
			return known->versions;
	}
	registered = self->finder(NULL, subject, LATEST_VERSION, self->arg);
	latest = registered ? Max(registered->version, 1) : 0;
	for (int version = latest; version > Max(latest - MAX_VERSIONS, 0); version--)
	{
		if (version < latest)
			registered = self->finder(NULL, subject, version, self->arg);

		/* No id is empty, so no message finds it by that key. */
		if (registered != NULL)
			versions = lappend(versions, add_registered(self, (Slice){"", 0}, subject, registered));
	}
	callers = MemoryContextSwitchTo(self->context);
	history = palloc(sizeof(History));
	*history = (History){pstrdup(subject), list_copy(versions)};
	self->histories = lappend(self->histories, history);
	MemoryContextSwitchTo(callers);
	return history->versions;
}

/* Has any schema been registered for the topic's keys?  There must be a finder. */
bool
schemas_have_keys(Schemas *self, const char *topic)
{
	if (!self->has_key_subject)
		self->has_key_subject =
			self->finder(NULL, psprintf("%s-key", topic), LATEST_VERSION, self->arg) != NULL;
	return self->has_key_subject;
}

/* Find or parse the schema that a message of Kafka Connect's carries as a JSON object. */
KnownSchema *
schemas_find_connect(Schemas *self, const Field *json)
{
	Slice text = {json->json, json->json_length};
	KnownSchema *schema = recall(self, text, false);

	if (schema != NULL)
		return schema;
	schema = begin_schema(text);
	if (text.length > MEGABYTES(MAX_SCHEMA_MB))
		schema->fault = psprintf("its schema is larger than the limit of %d MB", MAX_SCHEMA_MB);
	else if ((schema->root = connect_parse_schema(json)) == NULL)
		schema->fault = "its schema is not one of Kafka Connect's";
	return end_schema(self, schema);
}
