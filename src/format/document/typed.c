/*
 * Making a Datum, or JSON, of a scalar that a binary format has decoded.
 *
 * The rules of what fits a column are stated once, for JSON, in format/message/adapt.c and
 * format/value/convert.c.  This file makes the same Datum without the text, for a value that fits a
 * column of its own kind exactly.  Those functions return false for any other: one that needs
 * rounding or a time zone, an infinity, a number for a text column, a misfit.  The caller then
 * writes that one value as JSON.  Builds with assertions check that both ways agree.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "common/int.h"
#include "common/shortest_dec.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"
#include "utils/varbit.h"

#include "format/document/typed.h"
#include "format/value/decimal.h"
#include "format/value/json.h"
#include "format/value/utf8.h"

/* An int64 holds any number of so many digits. */
#define INT64_DIGITS 18

/* The years 1 to 9999, in days since 1970.  Producers' infinities lie outside them. */
#define FIRST_DAY (-719162)
#define LAST_DAY 2932896

static int64
power_of_ten(int exponent)
{
	int64 result = 1;

	Assert(exponent >= 0 && exponent <= INT64_DIGITS);
	for (int i = 0; i < exponent; i++)
		result *= 10;
	return result;
}

static bool
has_at_most_digits(int64 number, int digits)
{
	int64 limit = power_of_ten(digits);

	return number > -limit && number < limit;
}

/* The value is digits / 10^scale. */
static bool
to_numeric(const Converter *column, int64 digits, int64 scale, Datum *result)
{
	int precision;
	int column_scale;

	if (column->type != NUMERICOID || scale < 0 || scale > INT64_DIGITS)
		return false;
	if (decimal_read_typmod(column->input.typmod, &precision, &column_scale))
	{
		if (column_scale < scale || column_scale > INT64_DIGITS)
			return false;
		if (pg_mul_s64_overflow(digits, power_of_ten(column_scale - (int) scale), &digits))
			return false;
		if (!has_at_most_digits(digits, Min(precision, INT64_DIGITS)))
			return false;
		scale = column_scale;
	}
	*result = NumericGetDatum(int64_div_fast_to_numeric(digits, (int) scale));
	return true;
}

/* The bytes are an integer in two's complement, highest first.  A fixed pads it with its sign. */
static bool
from_decimal(const Converter *column, Slice bytes, int64 scale, Datum *result)
{
	int64 digits = 0;

	for (int i = 0; i < bytes.length; i++)
	{
		if (pg_mul_s64_overflow(digits, 256, &digits))
			return false;
		digits += i == 0 ? (int8) bytes.data[i] : (uint8) bytes.data[i];
	}
	return to_numeric(column, digits, scale, result);
}

static bool
from_integer(const Converter *column, int64 number, Datum *result)
{
	switch (column->type)
	{
		case INT2OID:
			*result = Int16GetDatum((int16) number);
			return number == (int16) number;
		case INT4OID:
			*result = Int32GetDatum((int32) number);
			return number == (int32) number;
		case INT8OID:
			*result = Int64GetDatum(number);
			return true;
		case FLOAT4OID:
			*result = Float4GetDatum((float4) number);
			return has_at_most_digits(number, FLT_DIG);
		case FLOAT8OID:
			*result = Float8GetDatum((float8) number);
			return has_at_most_digits(number, DBL_DIG);
		default:
			return to_numeric(column, number, 0, result);
	}
}

/* Convert a count of the logical type's unit, unless the column's precision would round it. */
static bool
to_exact_micros(const Converter *column, const Logical *logical, int64 count, int64 *micros)
{
	int32 precision = column->input.typmod;

	/* In nanoseconds, the JDBC driver's infinities would pass for the years 1677 and 2262. */
	if (count > 9 * NANOS * NANOS || count < -9 * NANOS * NANOS)
		return false;
	if (logical->per_second == NANOS)
	{
		if (count % (NANOS / MICROS) != 0)
			return false;
		*micros = count / (NANOS / MICROS);
	}
	else if (pg_mul_s64_overflow(count, MICROS / logical->per_second, micros))
		return false;
	if (precision < 0)
		return true;

	/* An interval's modifier also has its fields, and so is larger than any precision. */
	return precision <= MAX_TIMESTAMP_PRECISION &&
		   *micros % power_of_ten(MAX_TIMESTAMP_PRECISION - precision) == 0;
}

static bool
from_timestamp(const Converter *column, const Logical *logical, int64 count, Datum *result)
{
	bool is_instant = logical->kind == LOGICAL_INSTANT;
	int64 micros;

	if (column->type != TIMESTAMPOID && !(column->type == TIMESTAMPTZOID && is_instant))
		return false;
	if (!to_exact_micros(column, logical, count, &micros) || micros < FIRST_DAY * USECS_PER_DAY ||
		micros > LAST_DAY * USECS_PER_DAY)
		return false;
	*result = TimestampGetDatum(micros - (UNIX_EPOCH_DAYS * USECS_PER_DAY));
	return true;
}

static bool
to_interval(const Converter *column, int64 months, int64 days, int64 micros, Datum *result)
{
	Interval *interval;

	if (column->type != INTERVALOID || column->input.typmod >= 0 || months > PG_INT32_MAX ||
		days > PG_INT32_MAX)
		return false;
	interval = palloc(sizeof(Interval));
	*interval = (Interval){.time = micros, .day = (int32) days, .month = (int32) months};
	*result = IntervalPGetDatum(interval);
	return true;
}

static bool
from_time(const Converter *column, const Logical *logical, int64 count, Datum *result)
{
	int64 micros;

	if (column->type != TIMEOID && column->type != INTERVALOID)
		return false;
	if (count < 0 || !to_exact_micros(column, logical, count, &micros))
		return false;
	if (column->type == INTERVALOID)
		return micros / USECS_PER_HOUR <= PG_INT32_MAX && to_interval(column, 0, 0, micros, result);
	*result = TimeADTGetDatum(micros);
	return micros < USECS_PER_DAY;
}

static bool
from_count(const Converter *column, const Logical *logical, int64 count, Datum *result)
{
	switch (logical->kind)
	{
		case LOGICAL_DATE:
			if (column->type != DATEOID || count < FIRST_DAY || count > LAST_DAY)
				return false;
			*result = DateADTGetDatum((DateADT) count - UNIX_EPOCH_DAYS);
			return true;
		case LOGICAL_TIME:
			return from_time(column, logical, count, result);
		case LOGICAL_INSTANT:
		case LOGICAL_LOCAL_TIMESTAMP:
			return from_timestamp(column, logical, count, result);
		default:
			return from_integer(column, count, result);
	}
}

/* Debezium's bits are a number with its lowest byte first, whereas ours start with the highest. */
static bool
from_bits(const Converter *column, Slice bytes, Datum *result)
{
	int width = column->input.typmod;
	VarBit *bits;

	if (column->type != BITOID || width < 1 || bytes.length > (width / BITS_PER_BYTE) + 1)
		return false;
	bits = palloc0(VARBITTOTALLEN(width));
	SET_VARSIZE(bits, VARBITTOTALLEN(width));
	VARBITLEN(bits) = width;
	for (int i = 0; i < bytes.length * BITS_PER_BYTE; i++)
	{
		int place = width - 1 - i;

		if ((bytes.data[i / BITS_PER_BYTE] & (1 << (i % BITS_PER_BYTE))) == 0)
			continue;
		if (place < 0)
			return false;
		VARBITS(bits)[place / BITS_PER_BYTE] |= HIGHBIT >> (place % BITS_PER_BYTE);
	}
	*result = VarBitPGetDatum(bits);
	return true;
}

static bool
from_bytes(const Converter *column, const Logical *logical, Slice bytes, Datum *result)
{
	switch (logical->kind)
	{
		case LOGICAL_DECIMAL:
			return from_decimal(column, bytes, logical->scale, result);
		case LOGICAL_BITS:
			return from_bits(column, bytes, result);
		case LOGICAL_DURATION:
			Assert(bytes.length == DURATION_BYTES);
			return to_interval(column, (int64) logical_little_endian(bytes.data, 4),
							   (int64) logical_little_endian(bytes.data + 4, 4),
							   (int64) logical_little_endian(bytes.data + 8, 4) * (MICROS / MILLIS),
							   result);
		case LOGICAL_UUID:
			if (column->type != UUIDOID || bytes.length != UUID_LEN)
				return false;
			*result = PointerGetDatum(memcpy(palloc(UUID_LEN), bytes.data, UUID_LEN));
			return true;
		default:
			if (column->type != BYTEAOID)
				return false;
			*result = PointerGetDatum(cstring_to_text_with_len(bytes.data, bytes.length));
			return true;
	}
}

/* Does the column read this string as it stands, with nothing to adapt? */
static bool
takes_string(const Converter *column, Slice text)
{
	/* A year that has a sign or starts with a zero may have to be rewritten. */
	if (column->family == FAMILY_DATE)
		return text.length > 0 && *text.data >= '1' && *text.data <= '9';
	return column->family == FAMILY_TEXT || column->type == UUIDOID || column->type == TIMEOID ||
		   column->type == TIMETZOID || column->type == INTERVALOID;
}

static bool
from_string(Converter *column, LogicalKind logical, Slice text, Datum *result)
{
	Field field = {FIELD_STRING, .value = text.data, .length = text.length};

	/* In JSON, what starts with a backslash has rules that tell it from bytes. */
	if (text.data == NULL || (text.length > 0 && *text.data == '\\'))
		return false;
	if (logical == LOGICAL_NUMBER)
	{
		if (column->type != NUMERICOID || !json_read(text.data, text.length, &field, NULL) ||
			field.kind != FIELD_NUMBER)
			return false;
	}
	else if (logical == LOGICAL_JSON)
	{
		if (column->family != FAMILY_JSON && column->family != FAMILY_TEXT)
			return false;
		field.kind = FIELD_TEXT;
	}
	else if (!takes_string(column, text))
		return false;
	if (logical == LOGICAL_ZONELESS && text.length > 0 && text.data[text.length - 1] == 'Z')
		field.length--;
	return convert_field(column, &field, column->stated, result) == FIT_VALUE;
}

/* For a scalar that is not null.  The result may be changed even if this returns false. */
bool
typed_to_datum(Converter *column, const TypedValue *value, Datum *result)
{
	const Logical *logical = &value->type->logical;

	switch (value->type->kind)
	{
		case SCHEMA_BOOLEAN:
			*result = BoolGetDatum(value->integer != 0);
			return column->type == BOOLOID;
		case SCHEMA_INT:
		case SCHEMA_LONG:
			return from_count(column, logical, value->integer, result);
		case SCHEMA_FLOAT:
			*result = Float4GetDatum(value->narrow);
			return column->type == FLOAT4OID && isfinite(value->narrow);
		case SCHEMA_DOUBLE:
			*result = Float8GetDatum(value->wide);
			return column->type == FLOAT8OID && isfinite(value->wide);
		case SCHEMA_BYTES:
		case SCHEMA_FIXED:
			return from_bytes(column, logical, value->bytes, result);
		case SCHEMA_STRING:
		case SCHEMA_ENUM:
			return from_string(column, logical->kind, value->bytes, result);
		case SCHEMA_RECORD:
			return logical->kind == LOGICAL_VARIABLE_DECIMAL &&
				   from_decimal(column, value->bytes, value->integer, result);
		case SCHEMA_NULL:
		case SCHEMA_ARRAY:
		case SCHEMA_MAP:
		case SCHEMA_UNION:
			break;
	}
	return false;
}

/* Make an array of one dimension.  The column must be of an array type. */
bool
typed_to_array(Converter *column, const TypedValue *elements, int count, Datum *result)
{
	Converter *element = column->element;
	ArrayBuildState *state;

	/* A domain has to check even its nulls. */
	if (element->base != NULL)
		return false;
	state = initArrayResult(element->type, CurrentMemoryContext, false);
	for (int i = 0; i < count; i++)
	{
		bool is_null = elements[i].type->kind == SCHEMA_NULL;
		Datum value = 0;

		/* JSON in a string has rules of its own in an array; see logical_put_string(). */
		if (elements[i].type->logical.kind == LOGICAL_JSON)
			return false;
		if (!is_null && !typed_to_datum(element, &elements[i], &value))
			return false;
		(void) accumArrayResult(state, value, is_null, element->type, CurrentMemoryContext);
	}
	*result = makeMdArrayResult(state, count > 0, &count, &(int){1}, CurrentMemoryContext, false);
	return true;
}

/* JSON has NaN and the infinities as strings. */
static void
put_float(StringInfo out, const TypedValue *value)
{
	bool is_double = value->type->kind == SCHEMA_DOUBLE;
	char text[DOUBLE_SHORTEST_DECIMAL_LEN];
	int length = is_double ? double_to_shortest_decimal_bufn(value->wide, text) :
							 float_to_shortest_decimal_bufn(value->narrow, text);

	if (isfinite(is_double ? value->wide : value->narrow))
		appendBinaryStringInfo(out, text, length);
	else
		json_put_string(out, text, length);
}

/* Write a scalar other than a string as JSON. */
void
typed_put_scalar(StringInfo out, const TypedValue *value)
{
	SchemaKind kind = value->type->kind;
	Slice bytes = value->bytes;

	if (kind == SCHEMA_NULL)
		appendStringInfoString(out, "null");
	else if (kind == SCHEMA_BOOLEAN)
		appendStringInfoString(out, value->integer ? "true" : "false");
	else if (kind == SCHEMA_INT || kind == SCHEMA_LONG)
		logical_put_integer(out, &value->type->logical, value->integer);
	else if (kind == SCHEMA_FLOAT || kind == SCHEMA_DOUBLE)
		put_float(out, value);
	else if (kind == SCHEMA_ENUM)
		json_put_string(out, bytes.data, bytes.length);
	else if (kind == SCHEMA_RECORD)
		(void) decimal_to_text(out, bytes.data, bytes.length, (int32) value->integer);
	else
		(void) logical_put_bytes(out, &value->type->logical, bytes.data, bytes.length);
}

/*
 * Write a string of UTF-8 that text cannot hold as JSON, unless out is NULL.  Its encoding is
 * checked again with zero bytes escaped, so that those cost only their own field, and not the
 * message.  Return NULL, or what is still wrong with it as words that can follow "it".
 */
const char *
typed_put_unreadable(StringInfo out, const Logical *logical, Slice raw, bool is_element)
{
	StringInfoData escaped;
	const char *problem;
	Slice json;

	initStringInfo(&escaped);
	logical_put_string(&escaped, logical, raw.data, raw.length, is_element);
	json = (Slice){escaped.data, escaped.len};
	problem = utf8_to_server(&json.data, &json.length);
	if (problem == NULL && out != NULL)
		appendBinaryStringInfo(out, json.data, json.length);
	pfree(escaped.data);
	return problem;
}
