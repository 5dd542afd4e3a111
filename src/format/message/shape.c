/*
 * Which columns the fields of a writer's record are for.
 *
 * The columns play the part of Avro's reader.  What they cannot say of the schema that they were
 * taken from is kept as text, like {"price": {"default": 0, "aliases": ["cost"]}}.  A field of
 * Protobuf's also has its "number", and the "record" that this holds in.  Definitions
 * store that, so its form must stay readable.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/bitmapset.h"

#include "format/debezium/envelope.h"
#include "format/document/translate.h"
#include "format/message/shape.h"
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

/*
 * Might Debezium have put this JSON in the place of a function, such as nextval() or now()?  It
 * gives the type's zero for those, which cannot be told from a real default.
 */
static bool
is_stand_in(const char *json)
{
	return json[strspn(json, "0.:-\"{}")] == '\0' || strncmp(json, "\"1970-01-01", 11) == 0;
}

/*
 * Write the defaults and aliases of a record, which may be NULL, for the option reader_schema.  The
 * columns are the names of its fields, in order.
 */
char *
shape_write_reader(const SchemaType *record, List *columns, bool is_debezium)
{
	StringInfoData out;
	StringInfoData default_value;

	if (record == NULL)
		return pstrdup(NO_DEFAULTS);
	initStringInfo(&out);
	initStringInfo(&default_value);
	appendStringInfoChar(&out, '{');
	foreach_ptr(SchemaField, field, record->members)
	{
		bool has_default;

		resetStringInfo(&default_value);
		has_default = field->default_value.kind != FIELD_NULL &&
					  translate_value(field->type, &field->default_value, BYTES_CHARACTERS, true,
									  &default_value) &&
					  !(is_debezium && is_stand_in(default_value.data));
		if (!has_default && field->aliases == NIL && field->number == 0)
			continue;
		put_string(&out, list_nth(columns, foreach_current_index(field)), out.len == 1);
		appendStringInfo(&out, ":{\"default\":%s,\"aliases\":[",
						 has_default ? default_value.data : "null");
		foreach_ptr(char, alias, field->aliases)
			put_string(&out, alias, foreach_current_index(alias) == 0);
		appendStringInfoChar(&out, ']');
		if (field->number != 0)
		{
			appendStringInfo(&out, ",\"number\":%d,\"record\":", field->number);
			put_string(&out, record->name, true);
		}
		appendStringInfoChar(&out, '}');
	}
	appendStringInfoChar(&out, '}');
	return out.data;
}

static bool
parse_reader_field(const Field *json, ReaderField *field)
{
	static const char *const names[] = {"default", "aliases", "number", "record"};
	Field members[lengthof(names)];
	Record aliases;

	if (!json_pick(json, names, lengthof(names), members) ||
		!json_elements(&members[1], &aliases) || !type_read_property(&members[2], &field->number))
		return false;
	field->record = json_string(&members[3]);
	field->default_value = members[0];
	for (int i = 0; i < aliases.count; i++)
		field->aliases =
			lappend(field->aliases, field_key(aliases.fields[i].value, aliases.fields[i].length));
	return true;
}

/* Parse the option reader_schema, which may be NULL, to a ReaderField for each column. */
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

/* The name of the type that the columns were taken from, if its fields have numbers; else NULL. */
const char *
shape_reader_record(const ReaderField *reader, const Matcher *matcher)
{
	for (int column = 0; column < matcher_count(matcher); column++)
	{
		if (reader[column].record != NULL)
			return reader[column].record;
	}
	return NULL;
}

/* The column that was made from the field of this number in the same record type, or -1. */
static int
find_by_number(const Shape *shape, const SchemaField *field, const Matcher *matcher,
			   const ReaderField *reader)
{
	for (int column = 0; field->number != 0 && column < matcher_count(matcher); column++)
	{
		if (reader[column].number == field->number &&
			string_equal(reader[column].record, shape->record->name))
			return column;
	}
	return -1;
}

/* The column of the field's name, unless it is among those that are taken; or -1. */
static int
find_by_name(const SchemaField *field, const Matcher *matcher, const Bitmapset *taken)
{
	int column = matcher_find(matcher, field->name, (int) strlen(field->name));

	return column >= 0 && bms_is_member(column, taken) ? -1 : column;
}

/*
 * Kafka Connect's converter numbers fields by their positions, so a column that is dropped or added
 * gives other numbers to those after it.  Does the record look like that?  Two fields that have
 * exchanged their names do not.
 */
static bool
is_renumbered(const SchemaType *record, const Matcher *matcher, const ReaderField *reader)
{
	bool has_moved = false;

	foreach_ptr(SchemaField, field, record->members)
	{
		int column;
		int other = -1;

		if (field->number != foreach_current_index(field) + 1)
			return false;
		column = find_by_name(field, matcher, NULL);
		if (column < 0 || !string_equal(reader[column].record, record->name) ||
			reader[column].number == field->number)
			continue;
		if (reader[column].number > 0 && reader[column].number <= list_length(record->members))
			other =
				find_by_name(list_nth(record->members, reader[column].number - 1), matcher, NULL);
		has_moved |= other < 0 || reader[other].number != field->number;
	}
	return has_moved;
}

/* The name of the type that the columns were taken from, if it is another of the schema's. */
static const char *
find_meant_type(const KnownSchema *schema, const SchemaType *record, const Matcher *matcher,
				const ReaderField *reader)
{
	const char *name = shape_reader_record(reader, matcher);

	foreach_ptr(SchemaType, other, schema->records)
	{
		if (other != record && string_equal(other->name, name))
			return name;
	}
	return NULL;
}

/* A column that has no field yet, and that the writer or the reader says is this one renamed. */
static int
find_by_alias(const Shape *shape, const SchemaField *field, const Matcher *matcher,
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
	const SchemaField *field = list_nth(shape->record->members, position);

	CHECK_FOR_INTERRUPTS();
	shape->columns[position] = column;
	if (column >= 0 && shape->types[column] == NULL)
		shape->types[column] = type_without_null(field->type);
}

/* Is a field left without a column, and a column that knows no number without a field? */
static bool
may_have_renames(const Shape *shape, const Matcher *matcher, const ReaderField *reader)
{
	bool has_spare_field = false;

	foreach_ptr(SchemaField, field, shape->record->members)
		has_spare_field |= field->number != 0 && shape->columns[foreach_current_index(field)] < 0;
	for (int column = 0; has_spare_field && column < matcher_count(matcher); column++)
	{
		if (shape->types[column] == NULL && reader[column].number == 0)
			return true;
	}
	return false;
}

/* The versions of the document's subject, under any of the three naming strategies. */
static List *
list_versions(const Document *document, Schemas *schemas)
{
	const char *name = document->type->name;
	List *versions = schemas_list_versions(
		schemas, psprintf("%s-%s", document->topic, document->is_key ? "key" : "value"));

	if (versions == NIL)
		versions = schemas_list_versions(schemas, psprintf("%s-%s", document->topic, name));
	return versions != NIL ? versions : schemas_list_versions(schemas, name);
}

/* Give each free field the free column that another version of the type names for its number. */
static void
assign_renamed(Shape *shape, const SchemaType *version, const Matcher *matcher)
{
	foreach_ptr(SchemaField, named, version->members)
	{
		int column = find_by_name(named, matcher, NULL);

		if (column < 0 || shape->types[column] != NULL)
			continue;
		foreach_ptr(SchemaField, field, shape->record->members)
		{
			/* A field whose name that version has too was renumbered, and not renamed. */
			if (field->number == named->number &&
				shape->columns[foreach_current_index(field)] < 0 &&
				type_of_field(version, field->name) == NULL)
				assign(shape, foreach_current_index(field), column);
		}
	}
}

/* Declared columns have no numbers, so the registry must tell which fields they were named for. */
static void
follow_renames(Shape *shape, const Document *document, Schemas *schemas, const Matcher *matcher)
{
	List *versions = list_versions(document, schemas);

	foreach_ptr(KnownSchema, version, versions)
	{
		foreach_ptr(SchemaType, record, version->records)
		{
			if (strcmp(record->name, shape->record->name) == 0)
				assign_renamed(shape, record, matcher);
		}
	}
}

/* Note the fields that mean something besides a value. */
static void
note_special_fields(Shape *shape, bool is_key)
{
	shape->mark_position = -1;
	foreach_ptr(SchemaField, field, shape->record->members)
	{
		int position = foreach_current_index(field);

		if (is_key && strcmp(field->name, RECORD_FIELD) == 0)
			shape->columns[position] = -1;
		else if (strcmp(field->name, DELETED_FIELD) == 0)
			shape->mark_position = position;
		else if (strcmp(field->name, "after") == 0 || strcmp(field->name, "before") == 0)
			shape->has_stray_row |= shape->columns[position] < 0;
	}
}

/*
 * Resolve the document's record type against the columns: by numbers, by names, and then by aliases
 * and other names of the numbers, which may ask the registry.  Numbers count only if the writer
 * keeps them from one version to the next.  The shape is cached in the document's schema.
 */
const Shape *
shape_find(const Document *document, Schemas *schemas, const Matcher *matcher,
		   const ReaderField *reader, bool keeps_numbers)
{
	KnownSchema *schema = document->schema;
	const SchemaType *record = document->type;
	Bitmapset *numbered = NULL;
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
					 palloc0(sizeof(SchemaType *) * matcher_count(matcher))};
	MemoryContextSwitchTo(callers);

	keeps_numbers = keeps_numbers && !is_renumbered(record, matcher, reader);
	foreach_ptr(SchemaField, field, record->members)
	{
		int column = keeps_numbers ? find_by_number(shape, field, matcher, reader) : -1;

		assign(shape, foreach_current_index(field), column);
		if (column >= 0)
			numbered = bms_add_member(numbered, column);
	}
	foreach_ptr(SchemaField, field, record->members)
	{
		if (shape->columns[foreach_current_index(field)] < 0)
			assign(shape, foreach_current_index(field), find_by_name(field, matcher, numbered));
	}
	foreach_ptr(SchemaField, field, record->members)
	{
		if (shape->columns[foreach_current_index(field)] < 0)
			assign(shape, foreach_current_index(field),
				   find_by_alias(shape, field, matcher, reader));
	}
	if (keeps_numbers && may_have_renames(shape, matcher, reader))
		follow_renames(shape, document, schemas, matcher);
	note_special_fields(shape, schema->is_of_keys);
	shape->meant = find_meant_type(schema, record, matcher, reader);

	MemoryContextSwitchTo(schema->context);
	schema->shapes = lappend(schema->shapes, shape);
	MemoryContextSwitchTo(callers);
	return shape;
}
