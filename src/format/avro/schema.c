/*
 * Avro's schemas.
 *
 * We refuse only what would leave the meaning of the bytes in doubt.  As the specification asks, a
 * logical type that is unknown or out of place is ignored.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/uuid.h"

#include "format/avro/schema.h"
#include "format/value/bounds.h"
#include "format/value/json.h"
#include "format/value/number.h"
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

static const char *const kind_names[AVRO_UNION] = {"null",	 "boolean", "int",	  "long",  "float",
												   "double", "bytes",	"string", "array", "map",
												   "record", "enum",	"fixed"};

static AvroType *parse_type(Parser *parser, const Field *json, const char *space);

/* AVRO_UNION, which has no name, if it is none of them. */
static AvroKind
find_kind(const char *name)
{
	AvroKind kind = AVRO_NULL;

	while (kind < AVRO_UNION && strcmp(name, kind_names[kind]) != 0)
		kind++;
	return strcmp(name, "error") == 0 ? AVRO_RECORD : kind;
}

bool
avro_is_primitive_name(const char *name)
{
	return find_kind(name) <= AVRO_STRING;
}

static void *
refuse(Parser *parser, const char *fault)
{
	parser->fault = pstrdup(fault);
	return NULL;
}

static AvroType *
create_type(AvroKind kind)
{
	AvroType *type = palloc0(sizeof(AvroType));

	type->kind = kind;
	return type;
}

/* Connect puts its numbers in strings.  The number is left alone if it is absent. */
static bool
read_int(const Field *json, int *number)
{
	int64 value;

	if (json->kind == FIELD_NULL)
		return true;
	if (!number_to_int64(json->value, json->length, &value) || value != (int32) value)
		return false;
	*number = (int) value;
	return true;
}

static bool
has_field(const AvroType *record, int position, const char *name, AvroKind kind)
{
	const AvroField *field = list_nth(record->members, position);

	return field->type->kind == kind && strcmp(field->name, name) == 0;
}

static bool
suits(LogicalKind logical, const AvroType *type)
{
	switch (logical)
	{
		case LOGICAL_NONE:
			return false;
		case LOGICAL_DATE:
		case LOGICAL_TIME:
		case LOGICAL_INSTANT:
		case LOGICAL_LOCAL_TIMESTAMP:
			return type->kind == AVRO_INT || type->kind == AVRO_LONG;
		case LOGICAL_BITS:
		case LOGICAL_DECIMAL:
			return type->kind == AVRO_BYTES || type->kind == AVRO_FIXED;
		case LOGICAL_DURATION:
			return type->kind == AVRO_FIXED && type->size == DURATION_BYTES;
		case LOGICAL_UUID:
			return type->kind == AVRO_STRING ||
				   (type->kind == AVRO_FIXED && type->size == UUID_LEN);
		case LOGICAL_VARIABLE_DECIMAL:
			return type->kind == AVRO_RECORD && list_length(type->members) == 2 &&
				   has_field(type, 0, "scale", AVRO_INT) && has_field(type, 1, "value", AVRO_BYTES);
		default:
			return type->kind == AVRO_STRING;
	}
}

static void
set_logical(AvroType *type, const char *name, const Field *precision, const Field *scale)
{
	Logical logical = logical_find(name);

	if (suits(logical.kind, type) &&
		((logical.kind != LOGICAL_DECIMAL && logical.kind != LOGICAL_BITS) ||
		 (read_int(precision, &logical.precision) && read_int(scale, &logical.scale))))
		type->logical = logical;
}

/* Give it the meaning that Kafka Connect gives to this name, which may be NULL. */
void
avro_set_connect_name(AvroType *type, const char *name, const Field *parameters)
{
	static const char *const names[] = {"connect.decimal.precision", "scale", "length"};
	Field members[lengthof(names)];

	(void) json_pick(parameters, names, lengthof(names), members);
	set_logical(type, name, &members[logical_find(name).kind == LOGICAL_BITS ? 2 : 0], &members[1]);
}

static void
annotate(AvroType *type, const Field *keys)
{
	const char *connect_name = json_string(&keys[KEY_CONNECT_NAME]);
	const char *connect_type = json_string(&keys[KEY_CONNECT_TYPE]);

	set_logical(type, json_string(&keys[KEY_LOGICAL]), &keys[KEY_PRECISION], &keys[KEY_SCALE]);
	if (type->logical.kind != LOGICAL_DECIMAL)
		avro_set_connect_name(type, type->kind == AVRO_RECORD ? type->name : connect_name,
							  &keys[KEY_CONNECT_PARAMETERS]);

	type->sql_type = json_string(&keys[KEY_SQL_TYPE]);
	if (string_equal(connect_type, "int8") || string_equal(connect_type, "int16"))
		type->sql_type = "int2";
	if (type->kind == AVRO_STRING && string_equal(type->sql_type, "numeric"))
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

static AvroType *
find_named(Parser *parser, const char *name)
{
	foreach_ptr(AvroType, type, *bucket_of(parser, name))
	{
		if (strcmp(type->name, name) == 0)
			return type;
	}
	return NULL;
}

static AvroType *
parse_name(Parser *parser, const char *name, const char *space)
{
	AvroType *type;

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
		if ((is_valid = elements.fields[i].kind == FIELD_STRING))
			*strings = lappend(*strings, json_string(&elements.fields[i]));
	}
	pfree(elements.fields);
	return is_valid;
}

static AvroField *
parse_field(Parser *parser, const Field *json, const char *space)
{
	AvroField *field = palloc0(sizeof(AvroField));
	Field keys[KEY_COUNT];
	StringInfoData label;

	if (!json_pick(json, key_names, KEY_COUNT, keys) || keys[KEY_NAME].kind != FIELD_STRING)
		return refuse(parser, "a field has no name, or a property twice");
	field->name = json_string(&keys[keys[KEY_COLUMN].kind == FIELD_STRING ? KEY_COLUMN : KEY_NAME]);
	field->fallback = keys[KEY_DEFAULT];
	(void) parse_strings(&keys[KEY_ALIASES], &field->aliases);

	initStringInfo(&label);
	json_put_string(&label, field->name, (int) strlen(field->name));
	field->label = psprintf("%s:", label.data);
	field->label_length = label.len + 1;
	pfree(label.data);

	return (field->type = parse_type(parser, &keys[KEY_TYPE], space)) ? field : NULL;
}

/* The fields of a record, or the branches of a union. */
static AvroType *
parse_members(Parser *parser, AvroType *type, const Field *json, const char *space)
{
	Record members;

	if (!json_elements(json, &members))
		return refuse(parser, "a record has no list of fields");
	for (int i = 0; i < members.count; i++)
	{
		const Field *source = &members.fields[i];
		void *member;

		if (type->kind == AVRO_RECORD)
			member = parse_field(parser, source, space);
		else if ((member = parse_type(parser, source, space)) != NULL &&
				 ((AvroType *) member)->kind == AVRO_UNION)
			return refuse(parser, "a union holds a union");
		if (member == NULL)
			return NULL;
		type->members = lappend(type->members, member);
	}
	pfree(members.fields);
	return type;
}

/* Two references may each define a type that they share, so the later definition just hides it. */
static AvroType *
parse_named(Parser *parser, AvroType *type, const Field *keys, const char *space)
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
	if (type->kind == AVRO_FIXED)
		return read_int(&keys[KEY_SIZE], &type->size) && type->size >= 0 ?
				   type :
				   refuse(parser, "a fixed has no size");
	if (type->kind == AVRO_ENUM)
		return parse_strings(&keys[KEY_SYMBOLS], &type->members) ?
				   type :
				   refuse(parser, "an enum has no list of symbols");
	dot = strrchr(type->name, '.');
	return parse_members(parser, type, &keys[KEY_FIELDS],
						 dot ? pnstrdup(type->name, dot - type->name) : "");
}

static AvroType *
parse_object(Parser *parser, const Field *keys, const char *space)
{
	const char *name = json_string(&keys[KEY_TYPE]);
	AvroKind kind = name ? find_kind(name) : AVRO_UNION;
	AvroType *type;

	if (kind == AVRO_UNION)
		return parse_type(parser, &keys[KEY_TYPE], space);
	type = create_type(kind);
	if (kind == AVRO_ARRAY || kind == AVRO_MAP)
	{
		type->items = parse_type(parser, &keys[kind == AVRO_MAP ? KEY_VALUES : KEY_ITEMS], space);
		return type->items ? type : NULL;
	}
	if (kind > AVRO_STRING && parse_named(parser, type, keys, space) == NULL)
		return NULL;
	annotate(type, keys);
	return type;
}

static AvroType *
parse_type(Parser *parser, const Field *json, const char *space)
{
	Field keys[KEY_COUNT];

	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	if (json->kind == FIELD_STRING)
		return parse_name(parser, json_string(json), space);
	if (json_is_array(json))
		return parse_members(parser, create_type(AVRO_UNION), json, space);
	if (!json_pick(json, key_names, KEY_COUNT, keys))
		return refuse(parser, "a type is missing, or has a property twice");
	return parse_object(parser, keys, space);
}

/*
 * The texts are in the database's encoding.  If they are not valid, this returns NULL and a phrase
 * that says why.  It allocates freely, so call it in a memory context of the schema's own.
 */
AvroType *
avro_parse_schema(const char *text, List *references, char **fault)
{
	Parser parser = {0};
	AvroType *type = NULL;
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

/* The one type besides null that a union holds.  Any other type is returned as it is. */
const AvroType *
avro_without_null(const AvroType *type)
{
	const AvroType *found = NULL;

	if (type->kind != AVRO_UNION)
		return type;
	foreach_ptr(AvroType, branch, type->members)
	{
		if (branch->kind != AVRO_NULL && found != NULL)
			return type;
		if (branch->kind != AVRO_NULL)
			found = branch;
	}
	return found ? found : type;
}

/* Without its null.  NULL if the record is NULL, or is no record, or has no such field. */
const AvroType *
avro_field_type(const AvroType *record, const char *name)
{
	if (record == NULL || record->kind != AVRO_RECORD)
		return NULL;
	foreach_ptr(AvroField, field, record->members)
	{
		if (strcmp(field->name, name) == 0)
			return avro_without_null(field->type);
	}
	return NULL;
}

/* Is this name the full one, or its last part? */
bool
avro_is_named(const char *full_name, const char *name)
{
	const char *dot = strrchr(full_name, '.');

	return strcmp(full_name, name) == 0 || (dot != NULL && strcmp(dot + 1, name) == 0);
}
