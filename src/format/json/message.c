/*
 * JSON as the format of messages.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "format/document/document.h"
#include "format/document/writer.h"
#include "format/json/message.h"
#include "format/json/schema.h"
#include "format/value/json.h"
#include "format/value/utf8.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* This checks only the encoding.  The syntax is left to whoever takes the object apart. */
static const char *
read_json(Document *document)
{
	int mark = (int) strlen(BYTE_ORDER_MARK);
	Slice text = document->bytes;
	const char *fault;

	if (text.length >= mark && memcmp(text.data, BYTE_ORDER_MARK, mark) == 0)
		text = (Slice){text.data + mark, text.length - mark};
	if ((fault = utf8_to_server(&text.data, &text.length)) != NULL)
		return psprintf("it %s", fault);

	/* An object must be known by its first byte. */
	while (text.length > 0 && (uint8) *text.data <= ' ' && strchr(" \t\r\n", *text.data) != NULL)
		text = (Slice){text.data + 1, text.length - 1};
	if (text.length == 0)
		text.data = "";
	document->json = (Field){FIELD_NESTED, .json = text.data, .json_length = text.length};
	return NULL;
}

static void
put_json_scalar(StringInfo out, const JsonbValue *value)
{
	if (value->type == jbvString)
		json_put_string(out, value->val.string.val, value->val.string.len);
	else if (value->type == jbvNumeric)
		appendStringInfoString(out, DatumGetCString(DirectFunctionCall1(
										numeric_out, NumericGetDatum(value->val.numeric))));
	else if (value->type == jbvBool)
		appendStringInfoString(out, value->val.boolean ? "true" : "false");
	else
		appendStringInfoString(out, "null");
}

/* Write the rest of an object that has been opened. */
static void
put_json_members(StringInfo out, Jsonb *object, bool needs_comma)
{
	JsonbIterator *iterator = JsonbIteratorInit(&object->root);
	JsonbIteratorToken token;
	JsonbValue value;

	(void) JsonbIteratorNext(&iterator, &value, false);
	while ((token = JsonbIteratorNext(&iterator, &value, false)) != WJB_DONE)
	{
		bool opens = token == WJB_BEGIN_OBJECT || token == WJB_BEGIN_ARRAY;
		bool closes = token == WJB_END_OBJECT || token == WJB_END_ARRAY;

		if (needs_comma && !closes)
			appendStringInfoCharMacro(out, ',');
		if (opens)
			appendStringInfoCharMacro(out, token == WJB_BEGIN_OBJECT ? '{' : '[');
		else if (closes)
			appendStringInfoCharMacro(out, token == WJB_END_OBJECT ? '}' : ']');
		else
			put_json_scalar(out, &value);
		if (token == WJB_KEY)
			appendStringInfoCharMacro(out, ':');
		needs_comma = !opens && token != WJB_KEY;
	}
}

static void
put_json(const PayloadWriter *self, Jsonb *object, StringInfo out)
{
	int start = out->len;
	const char *converted;

	appendStringInfoString(out, self->is_key ? "{\"" RECORD_FIELD "\":" : "{");
	if (self->is_key)
		json_put_string(out, self->record, (int) strlen(self->record));
	put_json_members(out, object, self->is_key);

	converted = pg_server_to_any(out->data + start, out->len - start, PG_UTF8);
	if (converted != out->data + start)
	{
		out->len = start;
		appendStringInfoString(out, converted);
	}
}

const MessageFormatRoutine json_messages = {
	.title = "JSON",
	.schema_type = "JSON",
	.schema_noun = "a JSON Schema",
	.parse_schema = json_parse_schema,
	.read = read_json,
	.write = put_json,
};
