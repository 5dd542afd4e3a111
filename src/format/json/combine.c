/*
 * Combining the types of a JSON Schema's parts.
 *
 * JSON does not say which alternative a value has taken, so alternatives become one type that
 * holds them all.  Where no plain type does, that is "any": a union without branches, whose column
 * is jsonb.  Every type allows null.  Types are shared, and never changed once they are made.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "format/json/combine.h"
#include "format/value/bounds.h"
#include "util/compat.h"
#include "util/names.h"

static List *combine_fields(Combination how, List *first, List *second, int64 *work, int depth);

SchemaType *
json_type_make(SchemaKind kind, const char *sql_type)
{
	SchemaType *type = palloc0(sizeof(SchemaType));

	type->kind = kind;
	type->sql_type = sql_type;
	return type;
}

SchemaType *
json_type_any(void)
{
	static SchemaType any = {SCHEMA_UNION};

	return &any;
}

static bool
is_integer(const SchemaType *type)
{
	return type->kind == SCHEMA_INT || type->kind == SCHEMA_LONG;
}

static bool
is_number(const SchemaType *type)
{
	return is_integer(type) || type->kind == SCHEMA_FLOAT || type->kind == SCHEMA_DOUBLE;
}

static bool
is_same_scalar(const SchemaType *a, const SchemaType *b)
{
	return a->kind == b->kind && string_equal(a->sql_type, b->sql_type) &&
		   a->logical.kind == b->logical.kind && a->logical.type == b->logical.type &&
		   a->logical.per_second == b->logical.per_second &&
		   a->logical.precision == b->logical.precision && a->logical.scale == b->logical.scale;
}

static SchemaType *
either_scalar(SchemaType *a, const SchemaType *b)
{
	if (is_same_scalar(a, b))
		return a;
	if (a->logical.kind != LOGICAL_NONE || b->logical.kind != LOGICAL_NONE)
		return json_type_any();
	if (is_integer(a) && is_integer(b))
		return json_type_make(SCHEMA_LONG, NULL);
	if (is_number(a) && is_number(b))
		return json_type_make(SCHEMA_DOUBLE, "numeric");
	if (a->kind == SCHEMA_STRING && b->kind == SCHEMA_STRING)
		return json_type_make(SCHEMA_STRING, NULL);
	return json_type_any();
}

/* Does the type say no more than that a value is a number, a string or an object? */
static bool
is_general(const SchemaType *type)
{
	if (type->kind == SCHEMA_STRING)
		return type->sql_type == NULL && type->logical.kind == LOGICAL_NONE;
	return type->kind == SCHEMA_MAP || string_equal(type->sql_type, "numeric");
}

static SchemaType *
combine(Combination how, SchemaType *a, SchemaType *b, int64 *work, int depth)
{
	SchemaType *result;

	*work += sizeof(SchemaType);
	if (how == COMBINE_BOTH && (a == json_type_any() || b == json_type_any()))
		return a == json_type_any() ? b : a;
	if (a == b || b->kind == SCHEMA_NULL)
		return a;
	if (a->kind == SCHEMA_NULL)
		return b;
	if (depth > MAX_JSON_DEPTH)
		*work = MAX_SCHEMA_WORK;
	if (*work >= MAX_SCHEMA_WORK)
		return json_type_any();

	/* A value that has both types fits either, so the one that says more will do. */
	if (a->kind != b->kind || !type_is_nested(a) || !type_is_nested(b))
	{
		if (how == COMBINE_EITHER)
			return either_scalar(a, b);
		return is_general(a) ? b : a;
	}
	result = json_type_make(a->kind, NULL);
	if (how == COMBINE_BOTH || string_equal(a->name, b->name))
		result->name = a->name ? a->name : b->name;
	if (a->kind == SCHEMA_RECORD)
		result->members = combine_fields(how, a->members, b->members, work, depth + 1);
	else
		result->items = combine(how, a->items, b->items, work, depth + 1);
	return result;
}

/* The fields of the first record, and then those that only the second has. */
static List *
combine_fields(Combination how, List *first, List *second, int64 *work, int depth)
{
	List *fields = list_copy(first);

	CHECK_FOR_INTERRUPTS();
	*work += (int64) sizeof(SchemaField) * (list_length(first) + list_length(second)) +
			 ((int64) list_length(first) * list_length(second));
	if (*work >= MAX_SCHEMA_WORK)
		return fields;
	foreach_ptr(SchemaField, field, second)
	{
		SchemaField *both = NULL;

		foreach_ptr(SchemaField, other, first)
		{
			if (strcmp(other->name, field->name) != 0)
				continue;
			both = palloc(sizeof(SchemaField));
			*both = *other;
			both->type = combine(how, other->type, field->type, work, depth);
			lfirst(list_nth_cell(fields, foreach_current_index(other))) = both;
			break;
		}
		if (both == NULL)
			fields = lappend(fields, field);
	}
	return fields;
}

/* This adds to the work.  The result means nothing once that has reached MAX_SCHEMA_WORK. */
SchemaType *
json_types_combine(Combination how, SchemaType *a, SchemaType *b, int64 *work)
{
	return combine(how, a, b, work, 0);
}
