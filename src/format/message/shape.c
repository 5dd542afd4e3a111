/*
 * Which columns the fields of a writer's record are for.
 *
 * The columns play the part of Avro's reader.  What they cannot say of the schema that they were
 * taken from is kept as text, like {"price": {"default": 0, "aliases": ["cost"]}}.  Definitions
 * store that, so its form must stay readable.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "format/message/shape.h"
#include "format/message/translate.h"
#include "format/value/json.h"
#include "util/compat.h"
#include "util/names.h"

#define READER_HINT "Leave this option out; it is set when a dataset is defined."

static void
put_string(StringInfo out, const char *text, bool is_first)
{
	if (!is_first)
		appendStringInfoChar(out, ',');
	json_put_string(out, text, (int) strlen(text));
}

/* The columns are the names of the record's fields, in order.  The record may be NULL. */
char *
shape_write_reader(const AvroType *record, List *columns)
{
	StringInfoData out;
	StringInfoData fallback;

	initStringInfo(&out);
	initStringInfo(&fallback);
	appendStringInfoChar(&out, '{');
	foreach_ptr(AvroField, field, record ? record->members : NIL)
	{
		bool has_default;

		resetStringInfo(&fallback);
		has_default =
			field->fallback.kind != FIELD_NULL &&
			translate_value(field->type, &field->fallback, BYTES_CHARACTERS, true, &fallback);
		if (!has_default && field->aliases == NIL)
			continue;
		put_string(&out, list_nth(columns, foreach_current_index(field)), out.len == 1);
		appendStringInfo(&out, ":{\"default\":%s,\"aliases\":[",
						 has_default ? fallback.data : "null");
		foreach_ptr(char, alias, field->aliases)
			put_string(&out, alias, foreach_current_index(alias) == 0);
		appendStringInfoString(&out, "]}");
	}
	appendStringInfoChar(&out, '}');
	return out.data;
}

static bool
parse_reader_field(const Field *json, ReaderField *field)
{
	static const char *const names[] = {"default", "aliases"};
	Field members[lengthof(names)];
	Record aliases;

	if (!json_pick(json, names, lengthof(names), members) || !json_elements(&members[1], &aliases))
		return false;
	field->fallback = members[0];
	for (int i = 0; i < aliases.count; i++)
		field->aliases =
			lappend(field->aliases, field_key(aliases.fields[i].value, aliases.fields[i].length));
	return true;
}

/* One for each column.  The text may be NULL. */
ReaderField *
shape_parse_reader(const char *text, const Matcher *matcher)
{
	ReaderField *reader = palloc0(sizeof(ReaderField) * matcher_count(matcher));
	Record members = {0};
	Field json;

	if (text != NULL && (!json_read(pstrdup(text), (int) strlen(text), &json, NULL) ||
						 !json_members(&json, &members)))
		option_refuse("reader_schema", text, READER_HINT);
	for (int i = 0; i < members.count; i++)
	{
		const Field *member = &members.fields[i];
		int column = matcher_find(matcher, member->name, (int) strlen(member->name));

		if (column >= 0 && !parse_reader_field(member, &reader[column]))
			option_refuse("reader_schema", text, READER_HINT);
	}
	return reader;
}

/* A column that has no field yet, and that the writer or the reader says is this one renamed. */
static int
find_by_alias(const Shape *shape, const AvroField *field, const Matcher *matcher,
			  const ReaderField *reader)
{
	const char *key = field_key(field->name, (int) strlen(field->name));

	for (int column = 0; column < matcher_count(matcher); column++)
	{
		if (shape->types[column] == NULL && strings_contain(reader[column].aliases, key))
			return column;
	}
	foreach_ptr(char, alias, field->aliases)
	{
		int column = matcher_find(matcher, alias, (int) strlen(alias));

		if (column >= 0 && shape->types[column] == NULL)
			return column;
	}
	return -1;
}

static void
assign(Shape *shape, int position, int column)
{
	const AvroField *field = list_nth(shape->record->members, position);

	CHECK_FOR_INTERRUPTS();
	shape->columns[position] = column;
	if (column >= 0 && shape->types[column] == NULL)
		shape->types[column] = avro_without_null(field->type);
}

/* The shape lasts as long as the schema, which the record is part of. */
const Shape *
shape_find(KnownSchema *schema, const AvroType *record, const Matcher *matcher,
		   const ReaderField *reader)
{
	MemoryContext callers;
	Shape *shape;

	foreach_ptr(Shape, known, schema->shapes)
	{
		if (known->record == record)
			return known;
	}
	callers = MemoryContextSwitchTo(schema->context);
	shape = palloc(sizeof(Shape));
	*shape = (Shape){record, palloc(sizeof(int) * list_length(record->members)),
					 palloc0(sizeof(AvroType *) * matcher_count(matcher))};
	MemoryContextSwitchTo(callers);

	foreach_ptr(AvroField, field, record->members)
		assign(shape, foreach_current_index(field),
			   matcher_find(matcher, field->name, (int) strlen(field->name)));
	foreach_ptr(AvroField, field, record->members)
	{
		if (shape->columns[foreach_current_index(field)] < 0)
			assign(shape, foreach_current_index(field),
				   find_by_alias(shape, field, matcher, reader));
	}

	MemoryContextSwitchTo(schema->context);
	schema->shapes = lappend(schema->shapes, shape);
	MemoryContextSwitchTo(callers);
	return shape;
}
