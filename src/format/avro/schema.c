/*
 * Avro's schemas.
 *
 * We refuse only what would leave the meaning of the bytes in doubt.  As the specification asks, a
 * logical type that is unknown or out of place is ignored.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"

#include "format/avro/schema.h"
#include "format/value/bounds.h"
#include "format/value/json.h"
#include "util/compat.h"
#include "util/names.h"

#define NAME_BUCKETS 512

typedef struct Parser
{
	List *named[NAME_BUCKETS];
	char *fault;
} Parser;

enum
{
	KEY_TYPE,
	KEY_NAME,
	KEY_NAMESPACE,
	KEY_FIELDS,
	KEY_SYMBOLS,
	KEY_ITEMS,
	KEY_VALUES,
	KEY_SIZE,
	KEY_LOGICAL,
	KEY_PRECISION,
	KEY_SCALE,
	KEY_CONNECT_NAME,
	KEY_CONNECT_TYPE,
	KEY_CONNECT_PARAMETERS,
	KEY_SQL_TYPE,
	KEY_DEFAULT,
	KEY_ALIASES,
	KEY_COLUMN,
	KEY_COUNT
};

static const char *const key_names[KEY_COUNT] = {[KEY_TYPE] = "type",
												 [KEY_NAME] = "name",
												 [KEY_NAMESPACE] = "namespace",
												 [KEY_FIELDS] = "fields",
												 [KEY_SYMBOLS] = "symbols",
												 [KEY_ITEMS] = "items",
												 [KEY_VALUES] = "values",
												 [KEY_SIZE] = "size",
												 [KEY_LOGICAL] = "logicalType",
												 [KEY_PRECISION] = "precision",
												 [KEY_SCALE] = "scale",
												 [KEY_CONNECT_NAME] = "connect.name",
												 [KEY_CONNECT_TYPE] = "connect.type",
												 [KEY_CONNECT_PARAMETERS] = "connect.parameters",
												 [KEY_SQL_TYPE] = TYPE_PROPERTY,
												 [KEY_DEFAULT] = "default",
												 [KEY_ALIASES] = "aliases",
												 [KEY_COLUMN] = COLUMN_PROPERTY};

static const char *const kind_names[SCHEMA_UNION] = {
	"null",	  "boolean", "int", "long",	  "float", "double", "bytes",
	"string", "array",	 "map", "record", "enum",  "fixed"};

static SchemaType *parse_type(Parser *parser, const Field *json, const char *space);

/* The kind that has this name.  If none has, SCHEMA_UNION, which has no name of its own. */
static SchemaKind
find_kind(const char *name)
{
	SchemaKind kind = SCHEMA_NULL;

	while (kind < SCHEMA_UNION && strcmp(name, kind_names[kind]) != 0)
		kind++;
	return strcmp(name, "error") == 0 ? SCHEMA_RECORD : kind;
}

bool
avro_is_primitive_name(const char *name)
{
	return type_kind_is_primitive(find_kind(name));
}

static void *
refuse(Parser *parser, const char *fault)
{
	parser->fault = pstrdup(fault);
	return NULL;
}

static SchemaType *
create_type(SchemaKind kind)
{
	SchemaType *type = palloc0(sizeof(SchemaType));

	type->kind = kind;
	return type;
}

/*
 * Set the logical and SQL types from a type's properties.  Kafka Connect's name overrules Avro's
 * logicalType, unless that is a decimal.
 */
static void
annotate(SchemaType *type, const Field *keys)
{
	const char *connect_name = json_string(&keys[KEY_CONNECT_NAME]);
	const char *connect_type = json_string(&keys[KEY_CONNECT_TYPE]);

	type_set_logical(type, json_string(&keys[KEY_LOGICAL]), &keys[KEY_PRECISION], &keys[KEY_SCALE]);
	if (type->logical.kind != LOGICAL_DECIMAL)
		type_set_connect_name(type, type->kind == SCHEMA_RECORD ? type->name : connect_name,
							  &keys[KEY_CONNECT_PARAMETERS]);

	type->sql_type = json_string(&keys[KEY_SQL_TYPE]);
	if (string_equal(connect_type, "int8") || string_equal(connect_type, "int16"))
		type->sql_type = "int2";
	if (type->kind == SCHEMA_STRING && string_equal(type->sql_type, "numeric"))
		type->logical.kind = LOGICAL_NUMBER;
}

static const char *
qualify(const char *name, const char *space)
{
	if (*name == '.')
		return name + 1;
	return strchr(name, '.') != NULL || *space == '\0' ? name : psprintf("%s.%s", space, name);
}

static List **
bucket_of(Parser *parser, const char *name)
{
	return &parser->named[hash_bytes((const uint8 *) name, (int) strlen(name)) % NAME_BUCKETS];
}

static SchemaType *
find_named(Parser *parser, const char *name)
{
	foreach_ptr(SchemaType, type, *bucket_of(parser, name))
	{
		if (strcmp(type->name, name) == 0)
			return type;
	}
	return NULL;
}

static SchemaType *
parse_name(Parser *parser, const char *name, const char *space)
{
	SchemaType *type;

	if (avro_is_primitive_name(name))
		return create_type(find_kind(name));
	if ((type = find_named(parser, qualify(name, space))) != NULL ||
		(type = find_named(parser, name)) != NULL)
		return type;
	return refuse(parser, psprintf("type \"%s\" is not defined", name));
}

static bool
parse_strings(const Field *json, List **strings)
{
	Record elements;
	bool is_valid = json_elements(json, &elements);

	for (int i = 0; is_valid && i < elements.count; i++)
	{
		is_valid = elements.fields[i].kind == FIELD_STRING;
		if (is_valid)
			*strings = lappend(*strings, json_string(&elements.fields[i]));
	}
	pfree(elements.fields);
	return is_valid;
}

static SchemaField *
parse_field(Parser *parser, const Field *json, const char *space)
{
	SchemaField *field = palloc0(sizeof(SchemaField));
	Field keys[KEY_COUNT];
	StringInfoData label;

	if (!json_pick(json, key_names, KEY_COUNT, keys) || keys[KEY_NAME].kind != FIELD_STRING)
		return refuse(parser, "a field has no name, or a property twice");
	field->name = json_string(&keys[keys[KEY_COLUMN].kind == FIELD_STRING ? KEY_COLUMN : KEY_NAME]);
	field->default_value = keys[KEY_DEFAULT];
	(void) parse_strings(&keys[KEY_ALIASES], &field->aliases);

	initStringInfo(&label);
	json_put_string(&label, field->name, (int) strlen(field->name));
	field->label = psprintf("%s:", label.data);
	field->label_length = label.len + 1;
	pfree(label.data);

	field->type = parse_type(parser, &keys[KEY_TYPE], space);
	return field->type ? field : NULL;
}

/* The fields of a record, or the branches of a union. */
static SchemaType *
parse_members(Parser *parser, SchemaType *type, const Field *json, const char *space)
{
	Record members;

	if (!json_elements(json, &members))
		return refuse(parser, "a record has no list of fields");
	for (int i = 0; i < members.count; i++)
	{
		const Field *source = &members.fields[i];
		void *member;

		if (type->kind == SCHEMA_RECORD)
			member = parse_field(parser, source, space);
		else if ((member = parse_type(parser, source, space)) != NULL &&
				 ((SchemaType *) member)->kind == SCHEMA_UNION)
			return refuse(parser, "a union holds a union");
		if (member == NULL)
			return NULL;
		type->members = lappend(type->members, member);
	}
	pfree(members.fields);
	return type;
}

/*
 * Parse a record, an enum or a fixed.  Its name is entered first, since a record may hold itself.
 * Two references may each define a type that they share, so a later definition hides an earlier
 * one.
 */
static SchemaType *
parse_named(Parser *parser, SchemaType *type, const Field *keys, const char *space)
{
	const char *own_space = json_string(&keys[KEY_NAMESPACE]);
	const char *dot;
	List **bucket;

	if (keys[KEY_NAME].kind != FIELD_STRING)
		return refuse(parser, "a record, enum or fixed has no name");
	type->name = qualify(json_string(&keys[KEY_NAME]), own_space ? own_space : space);
	if (strlen(type->name) > MAX_TYPE_NAME_BYTES)
		return refuse(parser, "the name of a type is too long");
	bucket = bucket_of(parser, type->name);
	*bucket = lcons(type, *bucket);

	type->size = -1;
	if (type->kind == SCHEMA_FIXED &&
		(!type_read_property(&keys[KEY_SIZE], &type->size) || type->size < 0))
		return refuse(parser, "a fixed has no size");
	if (type->kind == SCHEMA_ENUM && !parse_strings(&keys[KEY_SYMBOLS], &type->members))
		return refuse(parser, "an enum has no list of symbols");
	if (type->kind != SCHEMA_RECORD)
		return type;

	/* The types within a record default to its namespace. */
	dot = strrchr(type->name, '.');
	return parse_members(parser, type, &keys[KEY_FIELDS],
						 dot ? pnstrdup(type->name, dot - type->name) : "");
}

static SchemaType *
parse_object(Parser *parser, const Field *keys, const char *space)
{
	const char *name = json_string(&keys[KEY_TYPE]);
	SchemaKind kind = name ? find_kind(name) : SCHEMA_UNION;
	SchemaType *type;

	if (kind == SCHEMA_UNION)
		return parse_type(parser, &keys[KEY_TYPE], space);
	type = create_type(kind);
	if (kind == SCHEMA_ARRAY || kind == SCHEMA_MAP)
	{
		type->items = parse_type(parser, &keys[kind == SCHEMA_MAP ? KEY_VALUES : KEY_ITEMS], space);
		return type->items ? type : NULL;
	}
	if (!type_kind_is_primitive(kind) && parse_named(parser, type, keys, space) == NULL)
		return NULL;
	annotate(type, keys);
	return type;
}

static SchemaType *
parse_type(Parser *parser, const Field *json, const char *space)
{
	Field keys[KEY_COUNT];

	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	if (json->kind == FIELD_STRING)
		return parse_name(parser, json_string(json), space);
	if (json_is_array(json))
		return parse_members(parser, create_type(SCHEMA_UNION), json, space);
	if (!json_pick(json, key_names, KEY_COUNT, keys))
		return refuse(parser, "a type is missing, or has a property twice");
	return parse_object(parser, keys, space);
}

/*
 * The texts are in the database's encoding.  If they are not valid, this returns NULL and a phrase
 * that says why.  It allocates freely, so call it in a memory context of the schema's own.
 */
SchemaType *
avro_parse_schema(const char *text, List *references, char **fault)
{
	Parser parser = {0};
	SchemaType *type = NULL;
	size_t size = 0;

	foreach_ptr(char, part, lappend(list_copy(references), unconstify(char *, text)))
	{
		int length = (int) strlen(part);
		Field json;

		if ((size += length) > MEGABYTES(MAX_SCHEMA_MB))
			type = refuse(&parser, psprintf("it is larger than the limit of %d MB", MAX_SCHEMA_MB));
		else if (!pg_verifymbstr(part, length, true) ||
				 !json_read(pstrdup(part), length, &json, NULL))
			type = refuse(&parser, "it is not valid JSON, or is nested too deeply");
		else
			type = parse_type(&parser, &json, "");
		if (type == NULL)
			break;
	}
	*fault = parser.fault;
	return type;
}
