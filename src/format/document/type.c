/*
 * The types that a message's schema describes.
 */
#include "postgres.h"

#include "utils/uuid.h"

#include "format/document/type.h"
#include "format/value/json.h"
#include "format/value/number.h"
#include "util/compat.h"

/* Is it a kind that has neither a name nor parts? */
bool
type_kind_is_primitive(SchemaKind kind)
{
	switch (kind)
	{
		case SCHEMA_NULL:
		case SCHEMA_BOOLEAN:
		case SCHEMA_INT:
		case SCHEMA_LONG:
		case SCHEMA_FLOAT:
		case SCHEMA_DOUBLE:
		case SCHEMA_BYTES:
		case SCHEMA_STRING:
			return true;
		case SCHEMA_ARRAY:
		case SCHEMA_MAP:
		case SCHEMA_RECORD:
		case SCHEMA_ENUM:
		case SCHEMA_FIXED:
		case SCHEMA_UNION:
			break;
	}
	return false;
}

/*
 * Read an integer property, which Kafka Connect puts in a string.  If it is absent, return true and
 * leave the number alone.
 */
bool
type_read_property(const Field *json, int *number)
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
has_field(const SchemaType *record, int position, const char *name, SchemaKind kind)
{
	const SchemaField *field = list_nth(record->members, position);

	return field->type->kind == kind && strcmp(field->name, name) == 0;
}

/* Can a value of this type carry this logical type? */
static bool
suits(LogicalKind logical, const SchemaType *type)
{
	switch (logical)
	{
		case LOGICAL_NONE:
			return false;
		case LOGICAL_DATE:
		case LOGICAL_TIME:
		case LOGICAL_INSTANT:
		case LOGICAL_LOCAL_TIMESTAMP:
			return type->kind == SCHEMA_INT || type->kind == SCHEMA_LONG;
		case LOGICAL_BITS:
		case LOGICAL_DECIMAL:
			return type->kind == SCHEMA_BYTES || type->kind == SCHEMA_FIXED;
		case LOGICAL_DURATION:
			return type->kind == SCHEMA_FIXED && type->size == DURATION_BYTES;
		case LOGICAL_UUID:
			return type->kind == SCHEMA_STRING ||
				   (type->kind == SCHEMA_FIXED && type->size == UUID_LEN);
		case LOGICAL_VARIABLE_DECIMAL:
			return type->kind == SCHEMA_RECORD && list_length(type->members) == 2 &&
				   has_field(type, 0, "scale", SCHEMA_INT) &&
				   has_field(type, 1, "value", SCHEMA_BYTES);
		default:
			return type->kind == SCHEMA_STRING;
	}
}

/* Give the type the named logical type, unless that is NULL, unknown or out of place. */
void
type_set_logical(SchemaType *type, const char *name, const Field *precision, const Field *scale)
{
	Logical logical = logical_find(name);

	if (!suits(logical.kind, type))
		return;
	if (logical.kind == LOGICAL_DECIMAL || logical.kind == LOGICAL_BITS)
	{
		if (!type_read_property(precision, &logical.precision) ||
			!type_read_property(scale, &logical.scale))
			return;
	}
	type->logical = logical;
}

/* Give it the meaning that Kafka Connect gives to this name, which may be NULL. */
void
type_set_connect_name(SchemaType *type, const char *name, const Field *parameters)
{
	static const char *const names[] = {"connect.decimal.precision", "scale", "length"};
	Field members[lengthof(names)];

	(void) json_pick(parameters, names, lengthof(names), members);
	type_set_logical(type, name, &members[logical_find(name).kind == LOGICAL_BITS ? 2 : 0],
					 &members[1]);
}

/* The one type besides null that a union holds.  Any other type is returned as it is. */
const SchemaType *
type_without_null(const SchemaType *type)
{
	const SchemaType *found = NULL;

	if (type->kind != SCHEMA_UNION)
		return type;
	foreach_ptr(SchemaType, branch, type->members)
	{
		if (branch->kind != SCHEMA_NULL && found != NULL)
			return type;
		if (branch->kind != SCHEMA_NULL)
			found = branch;
	}
	return found ? found : type;
}

/*
 * The type of a record's field, without its null.  NULL if the record is NULL, is no record, or has
 * no such field.
 */
const SchemaType *
type_of_field(const SchemaType *record, const char *name)
{
	if (record == NULL || record->kind != SCHEMA_RECORD)
		return NULL;
	foreach_ptr(SchemaField, field, record->members)
	{
		if (strcmp(field->name, name) == 0)
			return type_without_null(field->type);
	}
	return NULL;
}

/* Is this name the full one, or its last part? */
bool
type_is_named(const char *full_name, const char *name)
{
	const char *dot = strrchr(full_name, '.');

	return strcmp(full_name, name) == 0 || (dot != NULL && strcmp(dot + 1, name) == 0);
}
