/*
 * The schemas that Kafka Connect puts in its JSON, as trees of types.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "format/document/connect.h"
#include "format/value/json.h"
#include "util/names.h"

enum
{
	KEY_TYPE,
	KEY_NAME,
	KEY_FIELD,
	KEY_FIELDS,
	KEY_ITEMS,
	KEY_VALUES,
	KEY_PARAMETERS,
	KEY_DEFAULT,
	KEY_COUNT
};

static const char *const key_names[KEY_COUNT] = {"type",  "name",	"field",	  "fields",
												 "items", "values", "parameters", "default"};

static const struct
{
	const char *name;
	SchemaKind kind;
	const char *sql_type;
} kinds[] = {
	{"boolean", SCHEMA_BOOLEAN}, {"int8", SCHEMA_INT, "int2"}, {"int16", SCHEMA_INT, "int2"},
	{"int32", SCHEMA_INT},		 {"int64", SCHEMA_LONG},	   {"float", SCHEMA_FLOAT},
	{"float32", SCHEMA_FLOAT},	 {"double", SCHEMA_DOUBLE},	   {"float64", SCHEMA_DOUBLE},
	{"bytes", SCHEMA_BYTES},	 {"string", SCHEMA_STRING},	   {"array", SCHEMA_ARRAY},
	{"map", SCHEMA_MAP},		 {"struct", SCHEMA_RECORD}};

static SchemaType *parse_type(const Field *json, SchemaField *field);

/* Set the kind for one of Kafka Connect's types, or return false.  The name may be NULL. */
bool
connect_set_kind(SchemaType *type, const char *name)
{
	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		if (!string_equal(name, kinds[i].name))
			continue;
		type->kind = kinds[i].kind;
		type->sql_type = kinds[i].sql_type;
		return true;
	}
	return false;
}

static bool
parse_fields(SchemaType *type, const Field *json)
{
	Record elements;

	if (!json_elements(json, &elements))
		return false;
	for (int i = 0; i < elements.count; i++)
	{
		SchemaField *field = palloc0(sizeof(SchemaField));

		field->default_value.kind = FIELD_NULL;
		field->type = parse_type(&elements.fields[i], field);
		if (field->type == NULL || field->name == NULL)
			return false;
		type->members = lappend(type->members, field);
	}
	pfree(elements.fields);
	return true;
}

static SchemaType *
parse_type(const Field *json, SchemaField *field)
{
	SchemaType *type = palloc0(sizeof(SchemaType));
	Field keys[KEY_COUNT];

	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	if (!json_pick(json, key_names, KEY_COUNT, keys))
		return NULL;
	if (field != NULL)
		field->name = json_string(&keys[KEY_FIELD]);
	if (!connect_set_kind(type, json_string(&keys[KEY_TYPE])) ||
		(type->kind == SCHEMA_RECORD && !parse_fields(type, &keys[KEY_FIELDS])))
		return NULL;
	if (type->kind == SCHEMA_ARRAY || type->kind == SCHEMA_MAP)
	{
		type->items = parse_type(&keys[type->kind == SCHEMA_MAP ? KEY_VALUES : KEY_ITEMS], NULL);
		return type->items ? type : NULL;
	}
	if (type->kind == SCHEMA_RECORD)
		type->name = json_string(&keys[KEY_NAME]);
	type_set_connect_name(type, json_string(&keys[KEY_NAME]), &keys[KEY_PARAMETERS]);

	/* Only a plain value is written as Avro's defaults are.  The JSON may not outlast this call. */
	if (field != NULL && keys[KEY_DEFAULT].json != NULL && type->logical.kind == LOGICAL_NONE &&
		type->kind != SCHEMA_BYTES && type->kind != SCHEMA_RECORD)
		json_set_field(&field->default_value,
					   pnstrdup(keys[KEY_DEFAULT].json, keys[KEY_DEFAULT].json_length),
					   keys[KEY_DEFAULT].json_length);
	return type;
}

/* NULL if it is not valid. */
SchemaType *
connect_parse_schema(const Field *json)
{
	return parse_type(json, NULL);
}
