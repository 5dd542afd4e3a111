/*
 * Writing decoded Protobuf as JSON.
 *
 * This is the JSON that all formats share, and not Protobuf's own: a message has all its fields
 * under their declared names, 64-bit integers are numbers, and bytes are in hex.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "format/protobuf/write.h"
#include "format/value/bounds.h"
#include "format/value/json.h"

#define UNKNOWN_LABEL "\"_unknown_fields\":"

static void
write_scalar(const TypedValue *value, StringInfo out)
{
	const Logical *logical = &value->type->logical;

	if (value->type->kind != SCHEMA_STRING)
		typed_put_scalar(out, value);
	else if (value->bytes.data != NULL)
		logical_put_string(out, logical, value->bytes.data, value->bytes.length, false);
	else
		(void) typed_put_unreadable(out, logical, value->encoded, false);
}

/* An entry's key may be a number or a boolean, whereas JSON's are strings. */
static void
write_key(const TypedValue *key, StringInfo out)
{
	bool needs_quotes = key->type->kind != SCHEMA_STRING;

	if (needs_quotes)
		appendStringInfoChar(out, '"');
	write_scalar(key, out);
	appendStringInfoString(out, needs_quotes ? "\":" : ":");
}

/* The to_json callback.  It stops soon after MAX_DECODED_MB, which a checked value is within. */
void
protobuf_write_json(const TypedValue *value, StringInfo out)
{
	SchemaKind kind = value->type->kind;

	if (!type_is_nested(value->type))
	{
		write_scalar(value, out);
		return;
	}
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	appendStringInfoChar(out, kind == SCHEMA_ARRAY ? '[' : '{');
	for (int i = 0; i < value->count && out->len <= MEGABYTES(MAX_DECODED_MB); i++)
	{
		const TypedValue *part = &value->parts[i];

		if (i > 0)
			appendStringInfoCharMacro(out, ',');
		if (kind == SCHEMA_RECORD)
		{
			const SchemaField *field = list_nth(value->type->members, i);

			appendBinaryStringInfo(out, field->label, field->label_length);
		}
		else if (kind == SCHEMA_MAP)
		{
			write_key(&part->parts[0], out);
			part = &part->parts[1];
		}
		protobuf_write_json(part, out);
	}
	if (typed_has_unknown_fields(value))
	{
		appendStringInfoString(out, value->count > 0 ? "," UNKNOWN_LABEL : UNKNOWN_LABEL);
		(void) logical_put_bytes(out, &value->type->logical, value->bytes.data,
								 value->bytes.length);
	}
	appendStringInfoChar(out, kind == SCHEMA_ARRAY ? ']' : '}');
}

/* Write a value as a SchemaField has its default, where bytes are a character each. */
void
protobuf_write_default(const TypedValue *value, Field *json)
{
	StringInfoData out;

	initStringInfo(&out);
	if (value->type->kind == SCHEMA_BYTES && value->type->logical.kind == LOGICAL_NONE)
	{
		appendStringInfoChar(&out, '"');
		for (int i = 0; i < value->bytes.length; i++)
			appendStringInfo(&out, "\\u%04x", (uint8) value->bytes.data[i]);
		appendStringInfoChar(&out, '"');
	}
	else
		protobuf_write_json(value, &out);
	json_set_field(json, pnstrdup(out.data, out.len), out.len);
	pfree(out.data);
}
