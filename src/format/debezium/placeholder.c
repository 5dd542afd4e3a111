/*
 * What Debezium sends for a large value that an update left alone, and that is not in the log.
 *
 * Its form depends on the column's type; see Debezium's class UnchangedToastedPlaceholder.
 */
#include "postgres.h"

#include "format/debezium/placeholder.h"
#include "format/value/json.h"
#include "format/value/wire.h"

#define FORM(text)                                                                                 \
	{                                                                                              \
		text, sizeof(text) - 1                                                                     \
	}

/* The first bytes of the UUID below. */
#define UUID_START "\xb6\x8a\x35\xa7"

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
is_placeholder_array(const Record *elements, const SchemaType *type)
{
	Logical logical = {LOGICAL_NONE};

	if (elements->count == 1)
		return placeholder_matches(&elements->fields[0], NULL);
	if (elements->count != PLACEHOLDER_LENGTH)
		return false;
	if (type != NULL && type->kind == SCHEMA_ARRAY)
		logical = type_without_null(type->items)->logical;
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

/* Is the field the placeholder, in any of its forms?  The type is NULL if it is unknown. */
bool
placeholder_matches(const Field *field, const SchemaType *type)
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

static bool
starts_with(Slice bytes, const char *start)
{
	return bytes.length >= (int) strlen(start) && memcmp(bytes.data, start, strlen(start)) == 0;
}

/* False if placeholder_matches() is sure to be false for the value's JSON. */
bool
placeholder_may_be(const TypedValue *value)
{
	const SchemaType *type = value->type;
	Field text = {FIELD_STRING, .value = value->bytes.data, .length = value->bytes.length};

	if (type->kind == SCHEMA_BYTES || type->kind == SCHEMA_FIXED)
		return starts_with(value->bytes,
						   type->logical.kind == LOGICAL_UUID ? UUID_START : PLACEHOLDER);
	if (type->kind != SCHEMA_STRING && type->kind != SCHEMA_ENUM)
		return type_is_nested(type);

	/* Such a string may differ from its JSON by a last Z. */
	if (type->logical.kind == LOGICAL_ZONELESS)
		return text.length >= PLACEHOLDER_LENGTH;
	return placeholder_matches(&text, NULL);
}

/* May an array with these elements be the placeholder? */
bool
placeholder_may_be_array(const TypedValue *elements, int count)
{
	return count == PLACEHOLDER_LENGTH || (count == 1 && placeholder_may_be(elements));
}
