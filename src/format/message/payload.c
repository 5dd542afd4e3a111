/*
 * Writing a jsonb object as the key or value of a message.
 *
 * Equal objects give the same bytes, which compaction relies on for keys.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "format/avro/encode.h"
#include "format/message/payload.h"
#include "format/message/schemas.h"
#include "format/value/json.h"

struct PayloadWriter
{
	const char *record;
	bool is_key;
	MemoryContext scratch;

	/* These are for Avro. */
	const char *schema_name;
	const char *schema;
	List *columns;
};

/* The objects to come are what to_jsonb() makes of rows that have these columns. */
PayloadWriter *
payload_writer_create(MessageFormat format, const char *record, TupleDesc columns, bool is_key)
{
	PayloadWriter *self = palloc0(sizeof(PayloadWriter));

	self->record = pstrdup(record);
	self->is_key = is_key;
	self->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "dlt payload", ALLOCSET_DEFAULT_SIZES);
	if (format == MESSAGE_AVRO)
	{
		self->columns = avro_layout(columns);
		self->schema_name = avro_layout_name(record, is_key);
		self->schema = avro_layout_schema(self->schema_name, self->columns, is_key);
	}
	return self;
}

/* NULL for JSON. */
const char *
payload_schema_name(const PayloadWriter *self)
{
	return self->schema_name;
}

/* In the database's encoding.  NULL for JSON. */
const char *
payload_schema(const PayloadWriter *self)
{
	return self->schema;
}

static void
put_json_scalar(StringInfo out, const JsonbValue *value)
{
	if (value->type == jbvString)
		json_put_string(out, value->val.string.val, value->val.string.len);
	else if (value->type == jbvNumeric)
		appendStringInfoString(out, DatumGetCString(DirectFunctionCall1(
										numeric_out, NumericGetDatum(value->val.numeric))));
	else
		appendStringInfoString(out, value->type == jbvNull ? "null" :
									value->val.boolean	   ? "true" :
															 "false");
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

static void
put_avro(const PayloadWriter *self, int32 schema_id, Jsonb *object, StringInfo out)
{
	uint32 number = pg_hton32(schema_id);

	appendStringInfoChar(out, ID_OF_NUMBER);
	appendBinaryStringInfo(out, (char *) &number, sizeof(number));
	if (self->is_key)
		avro_put_string(out, self->record, (int) strlen(self->record));
	avro_put_row(out, self->columns, object);
}

/* Append the payload.  The id is the one that the registry gave the schema, if there is one. */
void
payload_write(PayloadWriter *self, int32 schema_id, Jsonb *object, StringInfo out)
{
	MemoryContext callers;

	if (!JB_ROOT_IS_OBJECT(object))
		elog(ERROR, "a payload must be made from an object");
	MemoryContextReset(self->scratch);
	callers = MemoryContextSwitchTo(self->scratch);
	if (self->schema != NULL)
		put_avro(self, schema_id, object, out);
	else
		put_json(self, object, out);
	MemoryContextSwitchTo(callers);
}
