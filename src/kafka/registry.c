/*
 * A server's schema registry.
 *
 * A schema is missing only if the registry says so in its own words.  Whatever else goes wrong is
 * an outage, with an SQLSTATE that nobody could take for bad data.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"

#include "format/value/utf8.h"
#include "kafka/registry.h"
#include "kafka/registry_http.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/names.h"

#define MAX_REFERENCES 200
#define MAX_CACHED 1000

/* Registries leave out this schemaType, and old ones know no other. */
#define DEFAULT_SCHEMA_TYPE "AVRO"

#define BY_NUMBER "/schemas/ids/"
#define BY_GUID "/schemas/guids/"
#define GUID_DIGITS 32

/* The registry's codes for a subject, a version and a schema that it does not have. */
#define FIRST_NOT_FOUND 40401
#define LAST_NOT_FOUND 40403

struct Registry
{
	char *server_name;
	List *options;
	MemoryContext cache_context;
	List *keys; /* what has been asked, and beside it the answer */
	List *answers;
};

typedef struct Parsing
{
	const char *text;
	JsonbContainer *object;
} Parsing;

/* NULL if the server has none. */
Registry *
registry_open(const KafkaServer *server)
{
	Registry *registry;

	if (kafka_option(server->registry_options, "url") == NULL)
		return NULL;
	registry = palloc0(sizeof(Registry));
	registry->server_name = pstrdup(server->name);
	registry->options = copyObjectImpl(server->registry_options);
	registry->cache_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt registry", ALLOCSET_SMALL_SIZES);
	return registry;
}

/* Refuse a format, which may be NULL, if it needs a registry and the server has none. */
void
registry_require(const KafkaServer *server, const MessageFormatRoutine *format)
{
	if (message_format_needs_registry(format) &&
		kafka_option(server->registry_options, "url") == NULL)
		ereport(ERROR, errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND),
				errmsg("cannot use %s with Kafka server \"%s\", which has no schema registry",
					   format->title, server->name),
				errhint("Give it the option \"schema.registry.url\"."));
}

static void
report_outage(const Registry *registry, const char *why)
{
	ereport(
		ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
		errmsg("could not use the schema registry of Kafka server \"%s\"", registry->server_name),
		errdetail("%s.", why),
		errhint("Nothing is lost.  Try again when it is back, or check its options."));
}

/*
 * The answer in the database's encoding.  A character that this lacks is most likely in a schema's
 * "doc", so it becomes an escape in the schema which spoils only the string that it is in.
 */
static char *
answer_to_server(const char *text)
{
	const char *end = text + strlen(text);
	StringInfoData result;

	initStringInfo(&result);
	while (text < end)
	{
		const char *character = text;
		int length = Min(pg_utf_mblen((const uint8 *) text), (int) (end - text));

		text += length;
		if (utf8_to_server(&character, &length) == NULL)
			appendBinaryStringInfo(&result, character, length);
		else
			appendStringInfoString(&result, "\\\\u0000");
	}
	return result.data;
}

static void
parse(void *arg)
{
	Parsing *parsing = arg;
	Jsonb *value = DatumGetJsonbP(
		DirectFunctionCall1(jsonb_in, CStringGetDatum(answer_to_server(parsing->text))));

	parsing->object = JB_ROOT_IS_OBJECT(value) ? &value->root : NULL;
}

static JsonbValue *
member(JsonbContainer *object, const char *name)
{
	return object ? getKeyJsonValueFromContainer(object, name, (int) strlen(name), NULL) : NULL;
}

/* A string or a number as text; else NULL. */
static char *
member_text(JsonbContainer *object, const char *name)
{
	const JsonbValue *value = member(object, name);

	if (value != NULL && value->type == jbvNumeric)
		return DatumGetCString(
			DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
	return value && value->type == jbvString ?
			   pnstrdup(value->val.string.val, value->val.string.len) :
			   NULL;
}

static char *
required_text(const Registry *registry, JsonbContainer *object, const char *name)
{
	char *text = member_text(object, name);

	if (text == NULL)
		report_outage(registry, psprintf("Its answer has no \"%s\"", name));
	return text;
}

/*
 * Send a GET, or with a body a POST.  Return the object that the registry answers with, or NULL if
 * it has nothing at that path.
 */
static JsonbContainer *
ask(const Registry *registry, const char *path, const char *body)
{
	Parsing parsing = {NULL};
	Response response;
	const char *message;
	const char *code;

	response = registry_request(registry->server_name, registry->options, path, body);
	parsing.text = response.body;
	if (response.failure != NULL)
		report_outage(registry, response.failure);
	(void) attempt(parse, &parsing);
	if (response.status == 200 && parsing.object != NULL)
		return parsing.object;
	code = member_text(parsing.object, "error_code");
	message = member_text(parsing.object, "message");
	if (body == NULL && code != NULL && strtol(code, NULL, 10) >= FIRST_NOT_FOUND &&
		strtol(code, NULL, 10) <= LAST_NOT_FOUND)
		return NULL;

	/*
	 * A registry that is older than GUIDs knows no such path, and answers as a wrong URL would. The
	 * message is to blame if the registry does answer in its own words for another schema.
	 */
	if (response.status == 404 && strncmp(path, BY_GUID, strlen(BY_GUID)) == 0)
	{
		(void) ask(registry, BY_NUMBER "0", NULL);
		return NULL;
	}
	if (body != NULL && (response.status == 409 || response.status == 422))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("the schema registry of Kafka server \"%s\" refused a schema at %s",
					   registry->server_name, path),
				message ? errdetail("%s", message) : 0,
				errhint("Relax the subject's compatibility level, or use another record name."));
	if (response.status == 401 || response.status == 403)
		report_outage(
			registry,
			"It did not accept the basic.auth.user.info or the token of the user mapping");
	if (response.status == 200)
		report_outage(registry, "Its answer is not a JSON object");
	report_outage(registry, psprintf("It answered with status %ld", response.status));
	return NULL;
}

/* A subject is like ":.context:name", or is in the context of the schema that refers to it. */
static char *
qualify_subject(char *subject, const char *referrer)
{
	const char *end =
		referrer != NULL && strncmp(referrer, ":.", 2) == 0 ? strchr(referrer + 1, ':') : NULL;

	if (end == NULL || strncmp(subject, ":.", 2) == 0)
		return subject;
	return psprintf("%.*s:%s", (int) (end - referrer), referrer, subject);
}

static void
append_reference(RegisteredSchema *schema, SchemaReference reference)
{
	SchemaReference *copy = palloc(sizeof(SchemaReference));

	*copy = reference;
	schema->references = lappend(schema->references, copy);
}

/*
 * Fetch the schemas that one refers to, depth first, so that each comes after those that it needs.
 * Each is followed once for each name that it has.  Messages outlive the versions that their
 * schemas refer to, so deleted versions count.
 */
static void
add_references(const Registry *registry, JsonbContainer *object, RegisteredSchema *schema,
			   List **followed)
{
	const JsonbValue *array = member(object, "references");

	if (array == NULL || array->type != jbvBinary || !JsonContainerIsArray(array->val.binary.data))
		return;
	for (uint32 i = 0; i < JsonContainerSize(array->val.binary.data); i++)
	{
		const JsonbValue *item = getIthJsonbValueFromContainer(array->val.binary.data, i);
		JsonbContainer *reference =
			item->type == jbvBinary && JsonContainerIsObject(item->val.binary.data) ?
				item->val.binary.data :
				NULL;
		char *subject = qualify_subject(required_text(registry, reference, "subject"),
										member_text(object, "subject"));
		char *version = required_text(registry, reference, "version");
		char *name = required_text(registry, reference, "name");
		char *path = psprintf("/subjects/%s/versions/%s?deleted=true", http_escape(subject),
							  http_escape(version));
		char *key = psprintf("%s %s", path, name);
		JsonbContainer *found;

		/* A schema that lacks what it needs will be found faulty by its reader. */
		if (strings_contain(*followed, key) || list_length(*followed) == MAX_REFERENCES)
			continue;
		*followed = lappend(*followed, key);
		if ((found = ask(registry, path, NULL)) == NULL)
			continue;
		add_references(registry, found, schema, followed);
		append_reference(schema, (SchemaReference){name, (int) strtol(version, NULL, 10),
												   required_text(registry, found, "schema")});
	}
}

static RegisteredSchema *
fetch_schema(const Registry *registry, const char *path)
{
	JsonbContainer *object = ask(registry, path, NULL);
	char *type = member_text(object, "schemaType");
	char *version = member_text(object, "version");
	RegisteredSchema *schema;
	List *followed = NIL;

	if (object == NULL)
		return NULL;
	schema = palloc0(sizeof(RegisteredSchema));
	schema->type = type ? type : DEFAULT_SCHEMA_TYPE;
	schema->text = required_text(registry, object, "schema");
	if (version != NULL)
		schema->version = (int) strtol(version, NULL, 10);
	if (message_format_by_schema_type(schema->type) != NULL)
		add_references(registry, object, schema, &followed);
	return schema;
}

static void *
recall(const Registry *registry, const char *key)
{
	int position = strings_position(registry->keys, key);

	return position < 0 ? NULL : list_nth(registry->answers, position);
}

/* Make room in the cache, switch to its memory context, and return the one to switch back to. */
static MemoryContext
enter_cache(Registry *registry)
{
	if (list_length(registry->keys) == MAX_CACHED)
	{
		registry->keys = registry->answers = NIL;
		MemoryContextReset(registry->cache_context);
	}
	return MemoryContextSwitchTo(registry->cache_context);
}

static void
remember(Registry *registry, const char *key, void *answer)
{
	registry->answers =
		lappend(list_truncate(registry->answers, list_length(registry->keys)), answer);
	registry->keys = lappend(registry->keys, pstrdup(key));
}

/*
 * Each of the registry's contexts has its own numbers, and the subject tells which is meant.  But a
 * schema that is named for its record is under another subject, and some registries then find none.
 */
static const RegisteredSchema *
fetch_by_id(const Registry *registry, const char *id, const char *subject)
{
	const RegisteredSchema *found;

	if (strlen(id) >= GUID_DIGITS)
		return fetch_schema(registry, psprintf(BY_GUID "%s", id));

	/* A binary key may start like a larger number, which registries refuse as a wrong path. */
	if (strtoull(id, NULL, 10) > PG_INT32_MAX)
		return NULL;
	found = fetch_schema(registry, psprintf(BY_NUMBER "%s?subject=%s", id, http_escape(subject)));
	return found ? found : fetch_schema(registry, psprintf(BY_NUMBER "%s", id));
}

/* A SchemaFinder.  The result lasts until the next call. */
const RegisteredSchema *
registry_find(const char *id, const char *subject, int version, void *registry)
{
	const RegisteredSchema *found;
	RegisteredSchema *copy;
	MemoryContext previous;
	char *key;

	if (id == NULL && version == LATEST_VERSION)
		return registry_latest(registry, subject);
	if (id == NULL)
		return fetch_schema(registry, psprintf("/subjects/%s/versions/%d?deleted=true",
											   http_escape(subject), version));
	key = psprintf("%s %s", id, subject);
	found = recall(registry, key);
	if (found != NULL)
		return found;
	found = fetch_by_id(registry, id, subject);
	if (found == NULL)
		return NULL;
	previous = enter_cache(registry);
	copy = palloc(sizeof(RegisteredSchema));
	*copy = (RegisteredSchema){pstrdup(found->type), pstrdup(found->text)};
	foreach_ptr(SchemaReference, reference, found->references)
		append_reference(copy, (SchemaReference){pstrdup(reference->name), reference->version,
												 pstrdup(reference->text)});
	remember(registry, key, copy);
	MemoryContextSwitchTo(previous);
	return copy;
}

/* Fetch a subject's latest schema, or return NULL if there is no such subject. */
const RegisteredSchema *
registry_latest(Registry *registry, const char *subject)
{
	return fetch_schema(registry, psprintf("/subjects/%s/versions/latest", http_escape(subject)));
}

/* Register a schema, unless the subject has it, and return its id. */
int32
registry_add(Registry *registry, const char *subject, const char *schema_type, const char *schema)
{
	char *path = psprintf("/subjects/%s/versions", http_escape(subject));
	char *key = psprintf("%s %s", path, schema);
	char *id = recall(registry, key);

	if (id == NULL)
	{
		MemoryContext previous;
		StringInfoData body;

		initStringInfo(&body);
		appendStringInfoString(&body, "{\"schema\": ");
		escape_json(&body, schema);
		if (strcmp(schema_type, DEFAULT_SCHEMA_TYPE) != 0)
			appendStringInfo(&body, ", \"schemaType\": \"%s\"", schema_type);
		appendStringInfoChar(&body, '}');
		id = required_text(
			registry, ask(registry, path, pg_server_to_any(body.data, body.len, PG_UTF8)), "id");
		previous = enter_cache(registry);
		remember(registry, key, pstrdup(id));
		MemoryContextSwitchTo(previous);
	}
	return (int32) strtol(id, NULL, 10);
}
