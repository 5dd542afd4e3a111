/*
 * The schemas that Kafka Connect puts in its JSON, as the Avro types that they would convert to.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "format/message/connect.h"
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
	KEY_COUNT
};

static const char *const key_names[KEY_COUNT] = {"type",  "name",	"field",	 "fields",
												 "items", "values", "parameters"};

static const struct
{
	const char *name;
	AvroKind kind;
} kinds[] = {{"boolean", AVRO_BOOLEAN}, {"int8", AVRO_INT},		 {"int16", AVRO_INT},
			 {"int32", AVRO_INT},		{"int64", AVRO_LONG},	 {"float", AVRO_FLOAT},
			 {"float32", AVRO_FLOAT},	{"double", AVRO_DOUBLE}, {"float64", AVRO_DOUBLE},
			 {"bytes", AVRO_BYTES},		{"string", AVRO_STRING}, {"array", AVRO_ARRAY},
			 {"map", AVRO_MAP},			{"struct", AVRO_RECORD}};

static AvroType *parse_type(const Field *json, const char **field_name);

static bool
parse_fields(AvroType *type, const Field *json)
{
	Record elements;

	if (!json_elements(json, &elements))
		return false;
	for (int i = 0; i < elements.count; i++)
	{
		AvroField *field = palloc0(sizeof(AvroField));

		field->type = parse_type(&elements.fields[i], &field->name);
		if (field->type == NULL || field->name == NULL)
			return false;
		type->members = lappend(type->members, field);
	}
	pfree(elements.fields);
	return true;
}

static AvroType *
parse_type(const Field *json, const char **field_name)
{
	AvroType *type = palloc0(sizeof(AvroType));
	Field keys[KEY_COUNT];
	const char *kind;

	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	if (!json_pick(json, key_names, KEY_COUNT, keys))
		return NULL;
	if (field_name != NULL)
		*field_name = json_string(&keys[KEY_FIELD]);
	kind = json_string(&keys[KEY_TYPE]);
	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		if (string_equal(kind, kinds[i].name))
			type->kind = kinds[i].kind;
	}

	if (type->kind == AVRO_NULL ||
		(type->kind == AVRO_RECORD && !parse_fields(type, &keys[KEY_FIELDS])))
		return NULL;
	if (type->kind == AVRO_ARRAY || type->kind == AVRO_MAP)
	{
		type->items = parse_type(&keys[type->kind == AVRO_MAP ? KEY_VALUES : KEY_ITEMS], NULL);
		return type->items ? type : NULL;
	}
	if (type->kind == AVRO_RECORD)
		type->name = json_string(&keys[KEY_NAME]);
	avro_set_connect_name(type, json_string(&keys[KEY_NAME]), &keys[KEY_PARAMETERS]);
	return type;
}

/* NULL if it is not valid. */
AvroType *
connect_parse_schema(const Field *json)
{
	return parse_type(json, NULL);
}
