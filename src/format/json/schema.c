/*
 * A JSON Schema as a tree of types.
 *
 * A JSON Schema lists constraints rather than types.  We take from it only what holds for every
 * value that it allows, and validate nothing against it.  What it leaves open is "any"; see
 * combine.c.  So is a reference that leads nowhere, or back into itself.  The keywords are read
 * alike in all drafts.
 *
 * Confluent's converter for Kafka Connect adds the keywords connect.*, and puts the name of a
 * logical type in the title.  Its values are written as in Kafka Connect's own JSON.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"

#include "format/document/connect.h"
#include "format/json/combine.h"
#include "format/json/reference.h"
#include "format/json/schema.h"
#include "format/value/bounds.h"
#include "format/value/json.h"
#include "format/value/number.h"
#include "util/compat.h"
#include "util/names.h"

typedef enum Keyword
{
	KEY_REF,
	KEY_TYPE,
	KEY_TITLE,
	KEY_FORMAT,
	KEY_ENCODING,
	KEY_MINIMUM,
	KEY_MAXIMUM,
	KEY_ENUM,
	KEY_CONST,
	KEY_PROPERTIES,
	KEY_ADDITIONAL,
	KEY_ITEMS,
	KEY_PREFIX_ITEMS,
	KEY_ALL_OF,
	KEY_ANY_OF,
	KEY_ONE_OF,
	KEY_THEN,
	KEY_ELSE,
	KEY_CONNECT_TYPE,
	KEY_CONNECT_PARAMETERS,
	KEY_COUNT
} Keyword;

static const char *const key_names[KEY_COUNT] = {
	[KEY_REF] = "$ref",
	[KEY_TYPE] = "type",
	[KEY_TITLE] = "title",
	[KEY_FORMAT] = "format",
	[KEY_ENCODING] = "contentEncoding",
	[KEY_MINIMUM] = "minimum",
	[KEY_MAXIMUM] = "maximum",
	[KEY_ENUM] = "enum",
	[KEY_CONST] = "const",
	[KEY_PROPERTIES] = "properties",
	[KEY_ADDITIONAL] = "additionalProperties",
	[KEY_ITEMS] = "items",
	[KEY_PREFIX_ITEMS] = "prefixItems",
	[KEY_ALL_OF] = "allOf",
	[KEY_ANY_OF] = "anyOf",
	[KEY_ONE_OF] = "oneOf",
	[KEY_THEN] = "then",
	[KEY_ELSE] = "else",
	[KEY_CONNECT_TYPE] = "connect.type",
	[KEY_CONNECT_PARAMETERS] = "connect.parameters",
};

/* The first entry that matches counts.  The formats of numbers, and "byte", are OpenAPI's. */
static const struct
{
	const char *type;
	const char *format; /* NULL for any */
	SchemaKind kind;
	const char *sql_type;
} scalars[] = {
	{"null", NULL, SCHEMA_NULL},
	{"boolean", NULL, SCHEMA_BOOLEAN},
	{"integer", "int32", SCHEMA_INT},
	{"integer", "uint64", SCHEMA_DOUBLE, "numeric"},
	{"integer", NULL, SCHEMA_LONG},
	{"number", "double", SCHEMA_DOUBLE},
	{"number", "float", SCHEMA_DOUBLE},
	{"number", NULL, SCHEMA_DOUBLE, "numeric"},
	{"string", "date-time", SCHEMA_STRING, "timestamptz"},
	{"string", "date", SCHEMA_STRING, "date"},
	{"string", "time", SCHEMA_STRING, "timetz"},
	{"string", "duration", SCHEMA_STRING, "interval"},
	{"string", "uuid", SCHEMA_STRING, "uuid"},
	{"string", "byte", SCHEMA_BYTES},
	{"string", NULL, SCHEMA_STRING},
};

/* The target of a reference, which is parsed only once. */
typedef struct Target
{
	const char *json; /* the key: where its text starts */
	SchemaType *type;
} Target;

typedef struct Parser
{
	Resolver resolver;
	HTAB *targets;
	int depth;
	const char *fault;
} Parser;

/* One schema, at any level. */
typedef struct Part
{
	Parser *parser;
	const Resource *base;
	Field keys[KEY_COUNT];
} Part;

typedef struct Property
{
	SchemaField field; /* must be first */
	int index;		   /* its connect.index */
	int position;
} Property;

static SchemaType *parse_type(Parser *parser, const Resource *base, const Field *json);

static SchemaType *
combine(const Part *part, Combination how, SchemaType *a, SchemaType *b)
{
	return json_types_combine(how, a, b, &part->parser->resolver.work);
}

static SchemaType *
parse_keyword(const Part *part, Keyword keyword)
{
	return parse_type(part->parser, part->base, &part->keys[keyword]);
}

static int
compare_properties(const ListCell *a, const ListCell *b)
{
	const Property *left = lfirst(a);
	const Property *right = lfirst(b);

	if (left->index != right->index)
		return left->index < right->index ? -1 : 1;
	return left->position - right->position;
}

static SchemaType *
parse_object(const Part *part)
{
	static const char *const index_name = "connect.index";
	SchemaType *type = json_type_make(SCHEMA_RECORD, NULL);
	Record members;

	if (!json_members(&part->keys[KEY_PROPERTIES], &members) || members.count == 0)
	{
		type->kind = SCHEMA_MAP;
		type->items = parse_keyword(part, KEY_ADDITIONAL);
	}
	for (int i = 0; type->kind == SCHEMA_RECORD && i < members.count; i++)
	{
		const Field *member = &members.fields[i];
		Property *property = palloc(sizeof(Property));
		Field index;

		*property = (Property){{.name = member->name, .default_value = {FIELD_NULL}}, INT_MAX, i};
		property->field.type = parse_type(part->parser, part->base, member);
		(void) json_pick(member, &index_name, 1, &index);
		(void) type_read_property(&index, &property->index);
		type->members = lappend(type->members, property);
	}
	pfree(members.fields);
	list_sort(type->members, compare_properties);
	return type;
}

/* The elements of a tuple may each have another type. */
static SchemaType *
parse_array(const Part *part)
{
	SchemaType *type = json_type_make(SCHEMA_ARRAY, NULL);

	if (part->keys[KEY_PREFIX_ITEMS].json != NULL || json_is_array(&part->keys[KEY_ITEMS]))
		type->items = json_type_any();
	else
		type->items = parse_keyword(part, KEY_ITEMS);
	return type;
}

/* Is this bound an integer beyond the range of bigint? */
static bool
is_beyond_bigint(const Field *bound)
{
	int64 value;
	double approximate;

	if (bound->kind != FIELD_NUMBER || number_to_int64(bound->value, bound->length, &value))
		return false;
	approximate = strtod(pnstrdup(bound->value, bound->length), NULL);
	return !FLOAT8_FITS_IN_INT64(approximate);
}

static SchemaType *
parse_scalar(const Part *part, const char *name)
{
	const char *format = json_string(&part->keys[KEY_FORMAT]);
	SchemaType *type = json_type_make(SCHEMA_NULL, NULL);

	if (!string_equal(name, "null") &&
		connect_set_kind(type, json_string(&part->keys[KEY_CONNECT_TYPE])) &&
		type_kind_is_primitive(type->kind))
		return type;
	if (string_equal(json_string(&part->keys[KEY_ENCODING]), "base64"))
		format = "byte";
	if (is_beyond_bigint(&part->keys[KEY_MINIMUM]) || is_beyond_bigint(&part->keys[KEY_MAXIMUM]))
		format = "uint64";
	for (size_t i = 0; i < lengthof(scalars); i++)
	{
		if (string_equal(name, scalars[i].type) &&
			(scalars[i].format == NULL || string_equal(format, scalars[i].format)))
		{
			*type = (SchemaType){scalars[i].kind, .sql_type = scalars[i].sql_type};
			return type;
		}
	}
	return json_type_any();
}

/* The type for one of the names in the keyword "type".  The name may be NULL. */
static SchemaType *
parse_named(const Part *part, const char *name)
{
	const char *title = json_string(&part->keys[KEY_TITLE]);
	SchemaType *type;

	if (string_equal(name, "object"))
		type = parse_object(part);
	else if (string_equal(name, "array"))
		type = parse_array(part);
	else
		type = parse_scalar(part, name);
	if (type->kind == SCHEMA_RECORD)
		type->name = title;

	/* A title such as "date" is for people.  The names of logical types have dots. */
	if (type != json_type_any() && title != NULL && strchr(title, '.') != NULL)
		type_set_connect_name(type, title, &part->keys[KEY_CONNECT_PARAMETERS]);
	return type;
}

/* What the keyword "type" would call a constant, or NULL if it is nested. */
static const char *
name_type_of(const Field *value)
{
	int64 integer;

	if (value->kind == FIELD_NUMBER)
		return number_to_int64(value->value, value->length, &integer) ? "integer" : "number";
	if (value->kind == FIELD_NULL)
		return "null";
	if (value->kind == FIELD_BOOLEAN)
		return "boolean";
	return value->kind == FIELD_STRING ? "string" : NULL;
}

/* The type that a schema states by itself, without the other schemas that it names. */
static SchemaType *
parse_own_type(const Part *part)
{
	const Field *keys = part->keys;
	bool has_type = keys[KEY_TYPE].json != NULL;
	SchemaType *type = json_type_make(SCHEMA_NULL, NULL);
	List *names = NIL;
	Record listed;

	if (keys[KEY_TYPE].kind == FIELD_STRING)
		return parse_named(part, json_string(&keys[KEY_TYPE]));
	if (!has_type && keys[KEY_PROPERTIES].json != NULL)
		return parse_named(part, "object");
	if (!has_type && keys[KEY_CONST].json != NULL)
		return parse_named(part, name_type_of(&keys[KEY_CONST]));
	if (!has_type && keys[KEY_ENUM].json == NULL)
		return json_type_any();
	if (!json_elements(&keys[has_type ? KEY_TYPE : KEY_ENUM], &listed))
		return json_type_any();
	for (int i = 0; i < listed.count && type != json_type_any(); i++)
	{
		const char *name =
			has_type ? json_string(&listed.fields[i]) : name_type_of(&listed.fields[i]);

		if (name == NULL)
			return json_type_any();
		if (strings_contain(names, name))
			continue;
		names = strings_add(names, name);
		type = combine(part, COMBINE_EITHER, type, parse_named(part, name));
	}
	return type;
}

/*
 * Narrow the type by a list of schemas.  An alternative that only constrains values, as with
 * "required", has the type that has been found so far.
 */
static SchemaType *
apply_list(const Part *part, SchemaType *type, Keyword keyword)
{
	SchemaType *either = NULL;
	Record branches;

	if (part->keys[keyword].json == NULL || !json_elements(&part->keys[keyword], &branches))
		return type;
	for (int i = 0; i < branches.count; i++)
	{
		SchemaType *branch = parse_type(part->parser, part->base, &branches.fields[i]);

		if (keyword == KEY_ALL_OF)
			type = combine(part, COMBINE_BOTH, type, branch);
		else if (branch->kind != SCHEMA_NULL)
		{
			branch = combine(part, COMBINE_BOTH, type, branch);
			either = either ? combine(part, COMBINE_EITHER, either, branch) : branch;
		}
	}
	pfree(branches.fields);
	return either ? either : type;
}

static SchemaType *
parse_reference(const Part *part)
{
	Parser *parser = part->parser;
	const char *reference = json_string(&part->keys[KEY_REF]);
	const Resource *base = part->base;
	Target *target;
	bool is_known;
	Field json;

	if (reference == NULL || !resolver_find(&parser->resolver, reference, &base, &json))
		return json_type_any();
	target = hash_search(parser->targets, &json.json, HASH_ENTER, &is_known);
	if (!is_known)
	{
		target->type = json_type_any();
		target->type = parse_type(parser, base, &json);
	}
	return target->type;
}

/* The JSON may be absent, which allows anything. */
static SchemaType *
parse_type(Parser *parser, const Resource *base, const Field *json)
{
	Part *part;
	SchemaType *type;

	CHECK_FOR_INTERRUPTS();
	if (parser->depth == MAX_JSON_DEPTH)
		parser->resolver.work = MAX_SCHEMA_WORK;
	if (!json_is_object(json) || parser->resolver.work >= MAX_SCHEMA_WORK)
		return json_type_any();
	parser->resolver.work += json->json_length + (int64) sizeof(Part);
	part = palloc(sizeof(Part));
	*part = (Part){parser, base};
	if (!json_pick(json, key_names, KEY_COUNT, part->keys))
	{
		parser->fault = "it has a keyword twice";
		return json_type_any();
	}

	parser->depth++;
	type = parse_own_type(part);
	type = combine(part, COMBINE_BOTH, type, parse_reference(part));
	type = apply_list(part, type, KEY_ALL_OF);
	type = apply_list(part, type, KEY_ANY_OF);
	type = apply_list(part, type, KEY_ONE_OF);

	/* An object may have further properties under a condition. */
	if (part->keys[KEY_THEN].json != NULL || part->keys[KEY_ELSE].json != NULL)
		type = combine(part, COMBINE_EITHER,
					   combine(part, COMBINE_BOTH, type, parse_keyword(part, KEY_THEN)),
					   combine(part, COMBINE_BOTH, type, parse_keyword(part, KEY_ELSE)));
	parser->depth--;
	pfree(part);
	return type;
}

/* The parse_schema callback.  It sets the title even if the schema has a fault. */
const char *
json_parse_schema(KnownSchema *schema, const RegisteredSchema *registered)
{
	HASHCTL control = {.keysize = sizeof(char *),
					   .entrysize = sizeof(Target),
					   .hcxt = CurrentMemoryContext};
	Parser parser = {0};
	const Resource *own;
	SchemaType *root;
	Field title;

	parser.fault = resolver_init(&parser.resolver, registered);
	if (parser.resolver.resources == NIL)
		return parser.fault;
	own = linitial(parser.resolver.resources);
	(void) json_pick(&own->json, &key_names[KEY_TITLE], 1, &title);
	schema->title = json_string(&title);
	if (parser.fault != NULL)
		return parser.fault;

	parser.targets =
		hash_create("dlt references", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	root = json_type_make(SCHEMA_NULL, NULL);
	*root = *parse_type(&parser, own, &own->json);
	hash_destroy(parser.targets);
	if (parser.resolver.work >= MAX_SCHEMA_WORK)
		return "it is too deeply nested, or has too many references and alternatives";
	if (schema->title != NULL)
		root->name = schema->title;
	if (parser.fault == NULL)
		schema->root = root;
	return parser.fault;
}
