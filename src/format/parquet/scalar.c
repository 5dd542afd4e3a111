/*
 * What the value of a leaf means: as a Datum of a column's type, or as JSON.
 *
 * JSON is exact, and the shared rules then decide whether it fits a column.  A Datum is the short
 * way for a value that certainly does.  A date or time that we cannot vouch for is written as the
 * number or the bytes that the file has, which no such column takes.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/int.h"
#include "common/shortest_dec.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/float.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "format/parquet/scalar.h"
#include "format/value/decimal.h"
#include "format/value/logical.h"

/* Spark's two calendars agree on dates from 1582-10-15, and on times from 1900. */
#define FIRST_GREGORIAN_DAY (-141427)
#define FIRST_AGREED_SECOND INT64CONST(-2208988800)

#define MAX_INT64_DIGITS 18

static bool
has_bytes(const ParquetNode *leaf)
{
	return leaf->physical == PHYSICAL_BYTE_ARRAY || leaf->physical == PHYSICAL_FIXED_LEN_BYTE_ARRAY;
}

/* Are its values bytes of which the file says nothing that we know? */
bool
leaf_is_binary(const ParquetNode *leaf)
{
	AnnotationKind kind = leaf->annotation.kind;

	return has_bytes(leaf) && !leaf_is_text(leaf) && kind != ANNOTATED_DECIMAL &&
		   kind != ANNOTATED_UUID && kind != ANNOTATED_FLOAT16 && kind != ANNOTATED_INTERVAL;
}

static bool
is_unsigned(const ParquetNode *leaf)
{
	return leaf->annotation.kind == ANNOTATED_INTEGER && !leaf->annotation.is_signed;
}

/* False if it is no plain integer, or is unsigned and beyond int64. */
static bool
get_integer(const Scalar *scalar, int64 *value)
{
	const ParquetNode *leaf = scalar->leaf;

	if ((leaf->physical != PHYSICAL_INT32 && leaf->physical != PHYSICAL_INT64) ||
		(leaf->annotation.kind != ANNOTATED_NOT && leaf->annotation.kind != ANNOTATED_INTEGER))
		return false;
	*value = scalar->integer;
	if (is_unsigned(leaf) && leaf->physical == PHYSICAL_INT32)
		*value = (uint32) *value;
	return *value >= 0 || !is_unsigned(leaf);
}

/* IEEE 754's binary16 has a sign, 5 bits of exponent and 10 of fraction. */
static double
from_half(const char *bytes)
{
	int bits = (int) logical_little_endian(bytes, sizeof(uint16));
	int exponent = (bits >> 10) & 0x1F;
	int fraction = bits & 0x3FF;
	double size;

	if (exponent == 0x1F)
		size = fraction == 0 ? get_float8_infinity() : get_float8_nan();
	else if (exponent == 0)
		size = ldexp(fraction, -24);
	else
		size = ldexp(fraction + 0x400, exponent - 25);
	return (bits & 0x8000) != 0 ? -size : size;
}

static bool
get_float(const Scalar *scalar, double *value)
{
	const ParquetNode *leaf = scalar->leaf;

	*value = leaf->annotation.kind == ANNOTATED_FLOAT16 ? from_half(scalar->bytes) : scalar->real;
	return leaf->annotation.kind == ANNOTATED_FLOAT16 || leaf->physical == PHYSICAL_FLOAT ||
		   leaf->physical == PHYSICAL_DOUBLE;
}

/* A decimal's digits as an integer.  False if that is beyond int64. */
static bool
get_unscaled(const Scalar *scalar, int64 *value)
{
	*value = scalar->integer;
	if (!has_bytes(scalar->leaf))
		return true;
	if (scalar->length == 0)
		return false;
	*value = IS_HIGHBIT_SET(scalar->bytes[0]) ? -1 : 0;
	for (int i = 0; i < scalar->length; i++)
	{
		if (pg_mul_s64_overflow(*value, 256, value))
			return false;
		*value += (uint8) scalar->bytes[i];
	}
	return true;
}

/*
 * Get a timestamp as a count since 1970, and its unit.  False if we cannot vouch for it.
 *
 * An INT96 has nanoseconds of the day and a Julian day.  Spark lets the microseconds wrap around
 * when it makes one of a far date, so they wrap back here.
 */
static bool
get_timestamp(const Scalar *scalar, const ParquetFooter *footer, int64 *count, int64 *per_second)
{
	bool is_julian = footer->has_julian_dates;

	*count = scalar->integer;
	*per_second = scalar->leaf->annotation.per_second;
	if (scalar->leaf->physical == PHYSICAL_INT96)
	{
		int64 nanos = (int64) logical_little_endian(scalar->bytes, sizeof(int64));
		int64 day = (int32) logical_little_endian(scalar->bytes + sizeof(int64), sizeof(int32));

		is_julian = footer->has_julian_int96;
		*count = (int64) (((uint64) (day - UNIX_EPOCH_JDATE) * USECS_PER_DAY) + (nanos / 1000));
		*per_second = nanos % 1000 == 0 ? MICROS : NANOS;
		if (*per_second == NANOS && (pg_mul_s64_overflow(*count, 1000, count) ||
									 pg_add_s64_overflow(*count, nanos % 1000, count)))
			return false;
	}
	return !is_julian || *count >= FIRST_AGREED_SECOND * *per_second;
}

static bool
is_sure_date(const Scalar *scalar, const ParquetFooter *footer)
{
	return !footer->has_julian_dates || scalar->integer >= FIRST_GREGORIAN_DAY;
}

static bool
is_timestamp(const ParquetNode *leaf)
{
	return leaf->annotation.kind == ANNOTATED_TIMESTAMP || leaf->physical == PHYSICAL_INT96;
}

static bool
as_numeric(const Scalar *scalar, int32 typmod, Datum *datum)
{
	int own_scale = 0;
	int precision;
	int scale;
	int64 value;

	if (scalar->leaf->annotation.kind == ANNOTATED_DECIMAL && get_unscaled(scalar, &value))
		own_scale = scalar->leaf->annotation.scale;
	else if (!get_integer(scalar, &value))
		return false;
	if (own_scale > MAX_INT64_DIGITS)
		return false;
	if (decimal_read_typmod(typmod, &precision, &scale))
	{
		int64 rest = value;

		for (int i = 0; i < precision && rest != 0; i++)
			rest /= 10;
		if (scale != own_scale || rest != 0)
			return false;
	}
	*datum = NumericGetDatum(int64_div_fast_to_numeric(value, own_scale));
	return true;
}

/* An INT96 does not say whether it is in UTC, as Spark's are, or has no zone, as Impala's. */
static bool
as_timestamp(const Scalar *scalar, const ParquetFooter *footer, bool with_zone, Datum *datum)
{
	const ParquetNode *leaf = scalar->leaf;
	Timestamp timestamp;
	int64 per_second;
	int64 count;

	if (!is_timestamp(leaf) ||
		(leaf->physical != PHYSICAL_INT96 && leaf->annotation.is_utc != with_zone) ||
		!get_timestamp(scalar, footer, &count, &per_second) ||
		(per_second == NANOS && count % 1000 != 0) || count == PG_INT64_MAX ||
		!logical_to_timestamp(count, per_second, &timestamp))
		return false;
	*datum = TimestampGetDatum(timestamp);
	return true;
}

static bool
as_date(const Scalar *scalar, const ParquetFooter *footer, Datum *datum)
{
	if (scalar->leaf->annotation.kind != ANNOTATED_DATE || !is_sure_date(scalar, footer) ||
		scalar->integer < -UNIX_EPOCH_JDATE ||
		scalar->integer >= DATE_END_JULIAN - UNIX_EPOCH_JDATE)
		return false;
	*datum = DateADTGetDatum((DateADT) (scalar->integer - UNIX_EPOCH_DAYS));
	return true;
}

static bool
as_time_in_utc(const Scalar *scalar, Datum *datum)
{
	const Annotation *annotation = &scalar->leaf->annotation;
	TimeTzADT *time;

	if (annotation->kind != ANNOTATED_TIME || !annotation->is_utc || scalar->integer < 0 ||
		scalar->integer > SECS_PER_DAY * annotation->per_second ||
		scalar->integer * (NANOS / annotation->per_second) % 1000 != 0)
		return false;
	time = palloc0(sizeof(TimeTzADT));
	time->time = scalar->integer * (NANOS / annotation->per_second) / 1000;
	*datum = TimeTzADTPGetDatum(time);
	return true;
}

/* Make a Datum of the column's type, or return false to have the value go by JSON or as text. */
bool
scalar_to_datum(const Scalar *scalar, const ParquetFooter *footer,
				const FormData_pg_attribute *column, Datum *datum)
{
	const ParquetNode *leaf = scalar->leaf;
	bool keeps_micros = column->atttypmod < 0 || column->atttypmod >= MAX_TIMESTAMP_PRECISION;
	int64 integer = 0;
	double real = 0;
	bool fits;

	switch (column->atttypid)
	{
		case BOOLOID:
			*datum = BoolGetDatum(scalar->integer != 0);
			return leaf->physical == PHYSICAL_BOOLEAN;
		case INT2OID:
			fits = get_integer(scalar, &integer) && integer == (int16) integer;
			*datum = Int16GetDatum((int16) integer);
			return fits;
		case INT4OID:
			fits = get_integer(scalar, &integer) && integer == (int32) integer;
			*datum = Int32GetDatum((int32) integer);
			return fits;
		case INT8OID:
			fits = get_integer(scalar, &integer);
			*datum = Int64GetDatum(integer);
			return fits;
		case FLOAT4OID:
			fits = leaf->physical != PHYSICAL_DOUBLE && get_float(scalar, &real);
			*datum = Float4GetDatum((float4) real);
			return fits;
		case FLOAT8OID:
			fits = get_float(scalar, &real);
			*datum = Float8GetDatum(real);
			return fits;
		case NUMERICOID:
			return as_numeric(scalar, column->atttypmod, datum);
		case DATEOID:
			return as_date(scalar, footer, datum);
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return keeps_micros &&
				   as_timestamp(scalar, footer, column->atttypid == TIMESTAMPTZOID, datum);
		case TIMETZOID:
			return keeps_micros && as_time_in_utc(scalar, datum);
		case UUIDOID:
			*datum = PointerGetDatum(scalar->bytes);
			return scalar->length == UUID_LEN &&
				   (leaf->annotation.kind == ANNOTATED_UUID || leaf_is_binary(leaf));
		case BYTEAOID:
			if (!leaf_is_binary(leaf) && !leaf_is_text(leaf))
				return false;
			*datum = PointerGetDatum(cstring_to_text_with_len(scalar->bytes, scalar->length));
			return true;
		default:
			return false;
	}
}

/* As in to_json(), what is not finite becomes a string. */
static void
put_float(StringInfo out, double value, bool is_double)
{
	char text[DOUBLE_SHORTEST_DECIMAL_LEN];

	if (is_double)
		(void) double_to_shortest_decimal_buf(value, text);
	else
		(void) float_to_shortest_decimal_buf((float) value, text);
	appendStringInfo(out, isfinite(value) ? "%s" : "\"%s\"", text);
}

static void
put_decimal(StringInfo out, const Scalar *scalar)
{
	uint64 big_endian = pg_hton64((uint64) scalar->integer);
	int scale = scalar->leaf->annotation.scale;

	if (!has_bytes(scalar->leaf))
		(void) decimal_to_text(out, (char *) &big_endian, sizeof(big_endian), scale);
	else if (!decimal_to_text(out, scalar->bytes, scalar->length, scale))
		(void) logical_put_bytes(out, &(Logical){LOGICAL_NONE}, scalar->bytes, scalar->length);
}

/* Append a value that is not text.  That needs checking, which the caller does. */
void
scalar_to_json(const Scalar *scalar, const ParquetFooter *footer, StringInfo out)
{
	const ParquetNode *leaf = scalar->leaf;
	const Annotation *annotation = &leaf->annotation;
	Logical logical = {LOGICAL_NONE, .per_second = annotation->per_second};
	int64 integer = scalar->integer;
	double real;

	Assert(!leaf_is_text(leaf));
	if (is_timestamp(leaf) && get_timestamp(scalar, footer, &integer, &logical.per_second))
		logical.kind = annotation->is_utc || leaf->physical == PHYSICAL_INT96 ?
						   LOGICAL_INSTANT :
						   LOGICAL_LOCAL_TIMESTAMP;
	else if (annotation->kind == ANNOTATED_DATE && is_sure_date(scalar, footer))
		logical.kind = LOGICAL_DATE;
	else if (annotation->kind == ANNOTATED_TIME)
		logical.kind = LOGICAL_TIME;
	else if (annotation->kind == ANNOTATED_UUID)
		logical.kind = LOGICAL_UUID;
	else if (annotation->kind == ANNOTATED_INTERVAL)
		logical.kind = LOGICAL_DURATION;

	if (leaf->physical == PHYSICAL_BOOLEAN)
		appendStringInfoString(out, integer != 0 ? "true" : "false");
	else if (get_float(scalar, &real))
		put_float(out, real, leaf->physical == PHYSICAL_DOUBLE);
	else if (annotation->kind == ANNOTATED_DECIMAL)
		put_decimal(out, scalar);
	else if (has_bytes(leaf) || (leaf->physical == PHYSICAL_INT96 && logical.kind == LOGICAL_NONE))
		(void) logical_put_bytes(out, &logical, scalar->bytes, scalar->length);
	else if (is_unsigned(leaf))
		appendStringInfo(out, UINT64_FORMAT,
						 leaf->physical == PHYSICAL_INT32 ? (uint32) integer : (uint64) integer);
	else
		logical_put_integer(out, &logical, integer);
}
