/*
 * Translating JSON that a schema describes to the JSON that a column's type can read.
 *
 * The result is what a format's to_json gives.  A value that is not of the kind that the schema
 * says is left as it is, for its column to judge.
 */
#include "postgres.h"

#include "common/base64.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "format/document/translate.h"
#include "format/value/bounds.h"
#include "format/value/decimal.h"
#include "format/value/json.h"
#include "format/value/number.h"
#include "util/names.h"

/* Decode a string of base64, or return false. */
bool
translate_base64(const Field *field, Slice *bytes)
{
	int room = pg_b64_dec_len(field->length);
	void *data;

	if (field->kind != FIELD_STRING)
		return false;
	data = palloc(room);
	*bytes = (Slice){data, pg_b64_decode(field->value, field->length, data, room)};
	return bytes->length >= 0;
}

/* Decode pairs of hexadecimal digits, or return false. */
bool
translate_hex(const char *text, int length, Slice *bytes)
{
	char *data;

	for (int i = 0; i < length; i++)
	{
		if (!isxdigit((uint8) text[i]))
			return false;
	}
	if (length % 2 != 0)
		return false;
	data = palloc(length / 2);
	*bytes = (Slice){data, (int) hex_decode(text, length, data)};
	return true;
}

/* The bytes of a string in UTF-8, also of one that has the zero bytes which text cannot hold. */
bool
translate_utf8(const Field *field, Slice *bytes)
{
	const char *at;
	char *data;

	if (field->kind != FIELD_STRING && field->kind != FIELD_UNREADABLE)
		return false;
	at = string_as_utf8(pnstrdup(field->value, field->length));
	*bytes = (Slice){at, (int) strlen(at)};
	if (field->kind == FIELD_STRING)
		return true;

	/* The value of an unreadable field still has its escapes. */
	*bytes = (Slice){data = palloc(bytes->length), 0};
	while (*at != '\0')
	{
		bool is_escape = *at == '\\';
		pg_wchar code = is_escape ? json_take_escape(&at) : (uint8) *at++;

		if (is_escape && code >= 0x80)
			return false;
		data[bytes->length++] = (char) code;
	}
	return true;
}

/* Decode a string in which each character, up to U+00FF, stands for a byte. */
static bool
read_characters(const Field *field, Slice *bytes)
{
	const char *at = pnstrdup(field->json + 1, field->json_length - 2);
	char *data = palloc(field->json_length);

	*bytes = (Slice){data, 0};
	for (at = pg_server_to_any(at, (int) strlen(at), PG_UTF8); *at != '\0';)
	{
		pg_wchar code;

		if (*at == '\\')
			code = json_take_escape(&at);
		else
		{
			code = utf8_to_unicode((const uint8 *) at);
			at += pg_utf_mblen((const uint8 *) at);
		}
		if (code > PG_UINT8_MAX)
			return false;
		data[bytes->length++] = (char) code;
	}
	return true;
}

static bool
read_bytes(const Field *field, BytesStyle style, Slice *bytes)
{
	if (field->kind != FIELD_STRING && field->kind != FIELD_UNREADABLE)
		return false;
	return style == BYTES_BASE64 ? translate_base64(field, bytes) : read_characters(field, bytes);
}

static bool
translate_variable_decimal(const Field *field, BytesStyle style, StringInfo out)
{
	static const char *const names[] = {"scale", "value"};
	Field members[lengthof(names)];
	int64 scale;
	Slice bytes;

	return json_pick(field, names, lengthof(names), members) &&
		   number_to_int64(members[0].value, members[0].length, &scale) && scale == (int32) scale &&
		   read_bytes(&members[1], style, &bytes) &&
		   decimal_to_text(out, bytes.data, bytes.length, (int32) scale);
}

static const SchemaType *
member_type(const SchemaType *type, const Field *member, int position)
{
	const SchemaField *likely;

	if (type->kind != SCHEMA_RECORD)
		return type->items;
	likely = position < list_length(type->members) ? list_nth(type->members, position) : NULL;
	return likely && strcmp(likely->name, member->name) == 0 ? likely->type :
															   type_of_field(type, member->name);
}

static bool
translate_nested(const SchemaType *type, const Field *field, BytesStyle style, StringInfo out)
{
	bool is_array = type->kind == SCHEMA_ARRAY;
	Record members;

	check_stack_depth();
	if (is_array ? !json_elements(field, &members) : !json_members(field, &members))
		return false;
	appendStringInfoChar(out, is_array ? '[' : '{');
	for (int i = 0; i < members.count; i++)
	{
		const Field *member = &members.fields[i];

		CHECK_FOR_INTERRUPTS();
		if (i > 0)
			appendStringInfoChar(out, ',');
		if (!is_array)
		{
			json_put_string(out, member->name, (int) strlen(member->name));
			appendStringInfoChar(out, ':');
		}
		if (!translate_value(member_type(type, member, i), member, style, is_array, out) ||
			out->len > MEGABYTES(MAX_DECODED_MB))
			return false;
	}
	appendStringInfoChar(out, is_array ? ']' : '}');
	pfree(members.fields);
	return true;
}

/* Append the translation, if there is one.  The type is NULL if it is unknown. */
bool
translate_value(const SchemaType *type, const Field *field, BytesStyle style, bool is_element,
				StringInfo out)
{
	static const SchemaType unknown = {SCHEMA_NULL};
	int64 number;
	Slice bytes;

	type = type ? type_without_null(type) : &unknown;

	/* Avro gives a union's default in its first branch. */
	if (type->kind == SCHEMA_UNION && type->members != NIL)
		type = linitial(type->members);

	if ((type->kind == SCHEMA_BYTES || type->kind == SCHEMA_FIXED) && *field->json == '"')
		return read_bytes(field, style, &bytes) &&
			   logical_put_bytes(out, &type->logical, bytes.data, bytes.length);
	if (type->logical.kind == LOGICAL_VARIABLE_DECIMAL && json_is_object(field))
		return translate_variable_decimal(field, style, out);
	if (type->kind == SCHEMA_ARRAY && json_is_array(field))
		return translate_nested(type, field, style, out);
	if ((type->kind == SCHEMA_RECORD || type->kind == SCHEMA_MAP) && json_is_object(field))
		return translate_nested(type, field, style, out);

	if (field->kind == FIELD_NUMBER && number_to_int64(field->value, field->length, &number))
		logical_put_integer(out, &type->logical, number);
	else if (field->kind == FIELD_STRING)
		logical_put_string(out, &type->logical, field->value, field->length, is_element);
	else
		appendBinaryStringInfo(out, field->json, field->json_length);
	return true;
}

/* Translate a field of Kafka Connect's JSON in place.  False if it does not fit its type. */
bool
translate_field(const SchemaType *type, Field *field)
{
	StringInfoData text;

	/* Most values stand as they are. */
	if (type->logical.kind == LOGICAL_NONE && type->kind != SCHEMA_BYTES &&
		type_kind_is_primitive(type->kind) && !logical_is_bytes(field))
		return true;
	initStringInfo(&text);
	if (!translate_value(type, field, BYTES_BASE64, false, &text))
		return false;
	json_set_field(field, text.data, text.len);
	return true;
}
