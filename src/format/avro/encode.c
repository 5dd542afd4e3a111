/*
 * Writing a row, given as jsonb, in Avro's binary encoding.
 *
 * The row may be older than the last change to its columns, so each value is checked.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/date.h"

#include "format/avro/encode.h"
#include "format/value/date.h"
#include "format/value/decimal.h"
#include "format/value/logical.h"
#include "format/value/number.h"
#include "format/value/wire.h"
#include "util/compat.h"

#define MAX_LONG_BYTES 10

/* Write a variable-length integer in zigzag coding. */
static void
put_long(StringInfo out, int64 value)
{
	uint64 bits = value < 0 ? ~((uint64) value << 1) : (uint64) value << 1;
	char bytes[MAX_LONG_BYTES];
	int length = 0;

	for (; bits >= 0x80; bits >>= 7)
		bytes[length++] = (char) (bits | 0x80);
	bytes[length++] = (char) bits;
	appendBinaryStringInfo(out, bytes, length);
}

static void
put_bytes(StringInfo out, const char *bytes, int length)
{
	put_long(out, length);
	appendBinaryStringInfo(out, bytes, length);
}

/* The text is in the database's encoding. */
void
avro_put_string(StringInfo out, const char *text, int length)
{
	const char *converted = pg_server_to_any(text, length, PG_UTF8);

	put_bytes(out, converted, converted == text ? length : (int) strlen(converted));
}

static void
put_little_endian(StringInfo out, uint64 bits, int length)
{
	for (int i = 0; i < length; i++, bits >>= 8)
		appendStringInfoCharMacro(out, (char) bits);
}

static Slice
write_json(JsonbValue *value)
{
	const char *text = JsonbToCString(NULL, &JsonbValueToJsonb(value)->root, 0);

	return (Slice){text, (int) strlen(text)};
}

static Slice
to_text(JsonbValue *value)
{
	const char *text;

	if (value->type == jbvString)
		return (Slice){value->val.string.val, value->val.string.len};
	if (value->type != jbvNumeric)
		return write_json(value);
	text = DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
	return (Slice){text, (int) strlen(text)};
}

static bool
parse(AvroColumn *column, Slice text, Datum *value)
{
	return input_try(&column->input, pnstrdup(text.data, text.length), value);
}

static bool
put_integer(StringInfo out, const AvroColumn *column, Slice text)
{
	int64 number;

	if (!number_to_int64(text.data, text.length, &number))
		return false;
	put_long(out, number);
	return column->form == FORM_LONG || number == (int32) number;
}

static bool
put_decimal(StringInfo out, const AvroColumn *column, const char *text)
{
	int length;
	const char *bytes = decimal_from_text(text, column->precision, column->scale, &length);

	if (bytes != NULL)
		put_bytes(out, bytes, length);
	return bytes != NULL;
}

/* The infinities are the extremes of an int, as they are for us. */
static bool
put_date(StringInfo out, AvroColumn *column, Slice text)
{
	IsoTime time;
	Datum value;

	if (!date_read_iso(text.data, text.length, &time))
	{
		if (!parse(column, text, &value))
			return false;
		time.day = DatumGetDateADT(value);
	}
	put_long(out, DATE_NOT_FINITE(time.day) ? time.day : time.day + UNIX_EPOCH_DAYS);
	return true;
}

static bool
put_timestamp(StringInfo out, AvroColumn *column, Slice text)
{
	bool has_zone = column->type == TIMESTAMPTZOID;
	IsoTime time;
	Datum value;
	int64 count;

	if (date_read_iso(text.data, text.length, &time) && time.has_zone == has_zone)
		count = iso_time_to_timestamp(&time, has_zone);
	else if (parse(column, text, &value))
		count = DatumGetInt64(value);
	else
		return false;
	if (!TIMESTAMP_NOT_FINITE(count) &&
		(pg_add_s64_overflow(count, UNIX_EPOCH_DAYS * USECS_PER_DAY, &count) ||
		 count == PG_INT64_MAX))
		return false;
	put_long(out, count);
	return true;
}

/* For the forms that are the type's own value, bit for bit. */
static bool
put_parsed(StringInfo out, AvroColumn *column, Slice text)
{
	Datum value;

	if (!parse(column, text, &value))
		return false;
	if (column->form == FORM_BYTES)
	{
		const bytea *bytes = DatumGetByteaPP(value);

		put_bytes(out, VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes));
	}
	else if (column->form == FORM_TIME)
		put_long(out, DatumGetTimeADT(value));
	else if (column->form == FORM_FLOAT)
		put_little_endian(out, (uint32) DatumGetInt32(value), sizeof(float4));
	else
		put_little_endian(out, (uint64) DatumGetInt64(value), sizeof(float8));
	return true;
}

static bool
put_scalar(StringInfo out, AvroColumn *column, JsonbValue *value)
{
	Slice text;

	if (column->form == FORM_BOOLEAN)
	{
		put_little_endian(out, value->type == jbvBool && value->val.boolean, 1);
		return value->type == jbvBool;
	}
	text = column->form == FORM_JSON ? write_json(value) : to_text(value);
	switch (column->form)
	{
		case FORM_INT:
		case FORM_LONG:
			return put_integer(out, column, text);
		case FORM_DECIMAL:
			return value->type == jbvNumeric && put_decimal(out, column, text.data);
		case FORM_DATE:
			return put_date(out, column, text);
		case FORM_TIMESTAMP:
			return put_timestamp(out, column, text);
		case FORM_STRING:
		case FORM_JSON:
			avro_put_string(out, text.data, text.length);
			return true;
		default:
			return put_parsed(out, column, text);
	}
}

/*
 * Write which branch of its union a value takes.  Returns false for a null, of which nothing more
 * is written.
 */
static bool
put_presence(StringInfo out, const JsonbValue *value)
{
	bool is_present = value != NULL && value->type != jbvNull;

	put_long(out, is_present);
	return is_present;
}

static bool
is_array(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsArray(value->val.binary.data);
}

static bool
put_array(StringInfo out, AvroColumn *column, const JsonbValue *array)
{
	JsonbIterator *iterator = JsonbIteratorInit(array->val.binary.data);
	JsonbValue element;

	if (JsonContainerSize(array->val.binary.data) > 0)
		put_long(out, JsonContainerSize(array->val.binary.data));
	(void) JsonbIteratorNext(&iterator, &element, false);
	while (JsonbIteratorNext(&iterator, &element, true) == WJB_ELEM)
	{
		if (!put_presence(out, &element))
			continue;

		/* The schema has one dimension. */
		if (is_array(&element) && column->form != FORM_JSON)
			return false;
		if (!put_scalar(out, column, &element))
			return false;
	}
	put_long(out, 0);
	return true;
}

static void
refuse(const AvroColumn *column, JsonbValue *value)
{
	Slice text = write_json(value);

	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("cannot write a value of column \"%s\" as Avro", column->name),
			errdetail("Avro's type for %s%s cannot hold %s.", format_type_be(column->type),
					  column->is_array ? "[]" : "",
					  pnstrdup(text.data, pg_mbcliplen(text.data, text.length, 100))),
			errhint("Cast the column to text, or use the format 'json'."));
}

/* The columns are as avro_layout() gives them.  Call in a short-lived memory context. */
void
avro_put_row(StringInfo out, List *columns, Jsonb *object)
{
	foreach_ptr(AvroColumn, column, columns)
	{
		JsonbValue found;
		JsonbValue *value =
			getKeyJsonValueFromContainer(&object->root, column->name, column->name_length, &found);
		bool fits;

		if (!put_presence(out, value))
			continue;
		if (column->is_array)
			fits = is_array(value) && put_array(out, column, value);
		else
			fits = put_scalar(out, column, value);
		if (!fits)
			refuse(column, value);
	}
}
