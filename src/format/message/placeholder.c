/*
 * What Debezium sends for a large value that an update left alone, and that is not in the log.
 *
 * Its form depends on the column's type; see Debezium's class UnchangedToastedPlaceholder.
 */
#include "postgres.h"

#include "format/message/placeholder.h"
#include "format/value/json.h"
#include "format/value/wire.h"

#define FORM(text)                                                                                 \
	{                                                                                              \
		text, sizeof(text) - 1                                                                     \
	}

static const Slice forms[] = {
	FORM(PLACEHOLDER),
	FORM("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="),
	FORM("\\x5f5f646562657a69756d5f756e617661696c61626c655f76616c7565"),
	FORM("5f5f646562657a69756d5f756e617661696c61626c655f76616c7565"),
	FORM("b68a35a7-17ad-35b3-af2a-ae46edb4545a"), /* the UUID of that name */
	FORM("\"" PLACEHOLDER "\"")};

static bool
has_placeholder_text(const Field *field)
{
	for (size_t i = 0; i < lengthof(forms); i++)
	{
		if (field->length == forms[i].length &&
			memcmp(field->value, forms[i].data, field->length) == 0)
			return true;
	}
	return false;
}

/* Is it this number, or the date or time that this number counts? */
static bool
is_count(const Field *field, const Logical *logical, int count)
{
	StringInfoData text;

	if (field->kind == FIELD_NUMBER)
		return strtod(pnstrdup(field->value, field->length), NULL) == count;
	initStringInfo(&text);
	logical_put_integer(&text, logical, count);
	return text.len == field->json_length && memcmp(text.data, field->json, text.len) == 0;
}

/* An array has the placeholder as its one element, or else an element for each of its bytes. */
static bool
is_placeholder_array(const Record *elements, const AvroType *type)
{
	Logical logical = {LOGICAL_NONE};

	if (elements->count == 1)
		return placeholder_matches(&elements->fields[0], NULL);
	if (elements->count != PLACEHOLDER_LENGTH)
		return false;
	if (type != NULL && type->kind == AVRO_ARRAY)
		logical = avro_without_null(type->items)->logical;
	for (int i = 0; i < PLACEHOLDER_LENGTH; i++)
	{
		if (!is_count(&elements->fields[i], &logical, PLACEHOLDER[i]))
			return false;
	}
	return true;
}

static bool
is_placeholder_map(const Field *field)
{
	Record members;

	return json_members(field, &members) && members.count == 1 &&
		   strcmp(members.fields[0].name, PLACEHOLDER) == 0;
}

/* An hstore comes as the text of a JSON object. */
static bool
has_placeholder_map(const Field *field)
{
	static const char start[] = "{\"" PLACEHOLDER "\"";
	Field inner;

	return field->length > (int) strlen(start) && memcmp(field->value, start, strlen(start)) == 0 &&
		   json_read(field->value, field->length, &inner, NULL) && is_placeholder_map(&inner);
}

/* The type is NULL if it is unknown. */
bool
placeholder_matches(const Field *field, const AvroType *type)
{
	Record parts;

	if (field->kind == FIELD_NULL || !placeholder_may_match(field))
		return false;
	if (field->kind != FIELD_NESTED)
		return has_placeholder_text(field) || has_placeholder_map(field);
	if (json_is_array(field))
		return json_elements(field, &parts) && is_placeholder_array(&parts, type);
	return is_placeholder_map(field);
}
