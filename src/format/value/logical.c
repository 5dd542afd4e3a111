/*
 * The logical types of Avro and Kafka Connect, written as JSON that a column's type can read.
 *
 * A count that is beyond the range of its type stays a number, which that type will not take.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/uuid.h"

#include "format/value/decimal.h"
#include "format/value/json.h"
#include "format/value/logical.h"

/* Debezium passes on the JDBC driver's infinities, whatever the unit. */
#define JDBC_INFINITY INT64CONST(9223372036825200000)
#define JDBC_MINUS_INFINITY INT64CONST(-9223372036832400000)

/* Its infinite dates are those of pgjdbc's binary protocol, the first with or without its sign. */
#define DEBEZIUM_LAST_DAY 2146033979
#define DEBEZIUM_SIGNED_LAST_DAY (-2147472692)
#define DEBEZIUM_FIRST_DAY (-2147472691)

static const struct
{
	const char *name;
	Logical logical;
} known[] = {{"date", {LOGICAL_DATE, DATEOID}},
			 {"time-millis", {LOGICAL_TIME, TIMEOID, MILLIS}},
			 {"time-micros", {LOGICAL_TIME, TIMEOID, MICROS}},
			 {"timestamp-millis", {LOGICAL_INSTANT, TIMESTAMPTZOID, MILLIS}},
			 {"timestamp-micros", {LOGICAL_INSTANT, TIMESTAMPTZOID, MICROS}},
			 {"timestamp-nanos", {LOGICAL_INSTANT, TIMESTAMPTZOID, NANOS}},
			 {"local-timestamp-millis", {LOGICAL_LOCAL_TIMESTAMP, TIMESTAMPOID, MILLIS}},
			 {"local-timestamp-micros", {LOGICAL_LOCAL_TIMESTAMP, TIMESTAMPOID, MICROS}},
			 {"local-timestamp-nanos", {LOGICAL_LOCAL_TIMESTAMP, TIMESTAMPOID, NANOS}},
			 {"decimal", {LOGICAL_DECIMAL, NUMERICOID}},
			 {"duration", {LOGICAL_DURATION, INTERVALOID}},
			 {"uuid", {LOGICAL_UUID, UUIDOID}},
			 {"json", {LOGICAL_JSON, JSONBOID}},
			 {"org.apache.kafka.connect.data.Date", {LOGICAL_DATE, DATEOID}},
			 {"org.apache.kafka.connect.data.Time", {LOGICAL_TIME, TIMEOID, MILLIS}},
			 {"org.apache.kafka.connect.data.Timestamp", {LOGICAL_INSTANT, TIMESTAMPTZOID, MILLIS}},
			 {"org.apache.kafka.connect.data.Decimal", {LOGICAL_DECIMAL, NUMERICOID}},
			 {"io.debezium.time.Date", {LOGICAL_DATE, DATEOID}},
			 {"io.debezium.time.Time", {LOGICAL_TIME, TIMEOID, MILLIS}},
			 {"io.debezium.time.MicroTime", {LOGICAL_TIME, TIMEOID, MICROS}},
			 {"io.debezium.time.NanoTime", {LOGICAL_TIME, TIMEOID, NANOS}},
			 {"io.debezium.time.Timestamp", {LOGICAL_LOCAL_TIMESTAMP, TIMESTAMPOID, MILLIS}},
			 {"io.debezium.time.MicroTimestamp", {LOGICAL_LOCAL_TIMESTAMP, TIMESTAMPOID, MICROS}},
			 {"io.debezium.time.NanoTimestamp", {LOGICAL_LOCAL_TIMESTAMP, TIMESTAMPOID, NANOS}},
			 {"io.debezium.time.MicroDuration", {LOGICAL_TIME, INTERVALOID, MICROS}},
			 {"io.debezium.time.NanoDuration", {LOGICAL_TIME, INTERVALOID, NANOS}},
			 {"io.debezium.time.ZonedTimestamp", {LOGICAL_TEXT, TIMESTAMPTZOID}},
			 {"io.debezium.time.ZonedTime", {LOGICAL_TEXT, TIMETZOID}},
			 {"io.debezium.time.Interval", {LOGICAL_TEXT, INTERVALOID}},
			 {"io.debezium.time.IsoDate", {LOGICAL_ZONELESS, DATEOID}},
			 {"io.debezium.time.IsoTime", {LOGICAL_ZONELESS, TIMEOID}},
			 {"io.debezium.time.IsoTimestamp", {LOGICAL_ZONELESS, TIMESTAMPOID}},
			 {"io.debezium.data.Bits", {LOGICAL_BITS, BITOID}},
			 {"io.debezium.data.Json", {LOGICAL_JSON, JSONBOID}},
			 {"io.debezium.data.Uuid", {LOGICAL_UUID, UUIDOID}},
			 {"io.debezium.data.VariableScaleDecimal", {LOGICAL_VARIABLE_DECIMAL, NUMERICOID}}};

/* The name may be NULL. */
Logical
logical_find(const char *name)
{
	for (size_t i = 0; name != NULL && i < lengthof(known); i++)
	{
		if (strcmp(name, known[i].name) == 0)
			return known[i].logical;
	}
	return (Logical){LOGICAL_NONE};
}

static bool
to_micros(int64 count, int64 per_second, int64 *result)
{
	if (per_second != NANOS)
		return !pg_mul_s64_overflow(count, MICROS / per_second, result);
	*result = (count / 1000) - (count % 1000 < 0);
	return true;
}

/* From a count since 1970.  False if it is out of range. */
bool
logical_to_timestamp(int64 count, int64 per_second, Timestamp *result)
{
	return to_micros(count, per_second, result) &&
		   !pg_sub_s64_overflow(*result, UNIX_EPOCH_DAYS * USECS_PER_DAY, result) &&
		   IS_VALID_TIMESTAMP(*result);
}

static void
put_quoted(StringInfo out, const char *text)
{
	appendStringInfoCharMacro(out, '"');
	appendStringInfoString(out, text);
	appendStringInfoCharMacro(out, '"');
}

/* Give the seconds in this text nine digits of fraction.  The column decides what it can hold. */
static void
set_nanos(char *text, int nanos)
{
	char *fraction = strchr(text, ':') + strlen(":mm:ss");
	char *rest = pstrdup(fraction + strspn(fraction, ".0123456789"));

	snprintf(fraction, MAXDATELEN - (fraction - text), ".%09d%s", nanos, rest);
}

static bool
format_date(int64 days, char *text)
{
	struct pg_tm tm;

	if (days == PG_INT32_MAX || days == DEBEZIUM_LAST_DAY || days == DEBEZIUM_SIGNED_LAST_DAY)
		EncodeSpecialDate(DATEVAL_NOEND, text);
	else if (days == PG_INT32_MIN || days == DEBEZIUM_FIRST_DAY)
		EncodeSpecialDate(DATEVAL_NOBEGIN, text);
	else if (days < -UNIX_EPOCH_JDATE || days >= DATE_END_JULIAN - UNIX_EPOCH_JDATE)
		return false;
	else
	{
		j2date((int) days + UNIX_EPOCH_JDATE, &tm.tm_year, &tm.tm_mon, &tm.tm_mday);
		EncodeDateOnly(&tm, USE_XSD_DATES, text);
	}
	return true;
}

static bool
format_timestamp(const Logical *logical, int64 count, char *text)
{
	Timestamp timestamp;
	struct pg_tm tm;
	fsec_t fraction;

	if (count == PG_INT64_MAX || count == JDBC_INFINITY)
		EncodeSpecialTimestamp(DT_NOEND, text);
	else if (count == PG_INT64_MIN || count == JDBC_MINUS_INFINITY)
		EncodeSpecialTimestamp(DT_NOBEGIN, text);
	else if (!logical_to_timestamp(count, logical->per_second, &timestamp) ||
			 timestamp2tm(timestamp, NULL, &tm, &fraction, NULL, NULL) != 0)
		return false;
	else
	{
		tm.tm_isdst = 0;
		EncodeDateTime(&tm, fraction, logical->kind == LOGICAL_INSTANT, 0, NULL, USE_XSD_DATES,
					   text);
		if (logical->per_second == NANOS && count % 1000 != 0)
			set_nanos(text, (int) (((count % NANOS) + NANOS) % NANOS));
	}
	return true;
}

/* One that is negative or longer than a day, as MySQL allows, fits an interval. */
static bool
format_time(const Logical *logical, int64 count, char *text)
{
	int64 micros;
	uint64 size;
	int length;

	if (logical->per_second == NANOS)
		micros = count / 1000;
	else if (!to_micros(count, logical->per_second, &micros))
		return false;
	size = micros < 0 ? -(uint64) micros : (uint64) micros;
	length = snprintf(text, MAXDATELEN, "%s%02llu:%02d:%02d", count < 0 ? "-" : "",
					  (unsigned long long) (size / USECS_PER_HOUR),
					  (int) (size / USECS_PER_MINUTE % MINS_PER_HOUR),
					  (int) (size / USECS_PER_SEC % SECS_PER_MINUTE));
	if (size % USECS_PER_SEC != 0)
		snprintf(text + length, MAXDATELEN - length, ".%06d", (int) (size % USECS_PER_SEC));
	if (logical->per_second == NANOS && count % 1000 != 0)
		set_nanos(text, abs((int) (count % NANOS)));
	return true;
}

void
logical_put_integer(StringInfo out, const Logical *logical, int64 value)
{
	LogicalKind kind = logical->kind;
	char text[MAXDATELEN + 1];

	if ((kind == LOGICAL_DATE && format_date(value, text)) ||
		(kind == LOGICAL_TIME && format_time(logical, value, text)) ||
		((kind == LOGICAL_INSTANT || kind == LOGICAL_LOCAL_TIMESTAMP) &&
		 format_timestamp(logical, value, text)))
		put_quoted(out, text);
	else
		appendBinaryStringInfo(out, text, pg_lltoa(value, text));
}

uint64
logical_little_endian(const char *bytes, int length)
{
	uint64 result = 0;

	for (int i = length - 1; i >= 0; i--)
		result = (result << 8) | (uint8) bytes[i];
	return result;
}

static void
put_duration(StringInfo out, const char *bytes)
{
	uint32 months = (uint32) logical_little_endian(bytes, 4);
	uint32 days = (uint32) logical_little_endian(bytes + 4, 4);
	uint32 millis = (uint32) logical_little_endian(bytes + 8, 4);

	appendStringInfo(out, "\"P%uM%uDT%u.%03uS\"", months, days, millis / 1000, millis % 1000);
}

/* False for a decimal of a length that we do not take. */
bool
logical_put_bytes(StringInfo out, const Logical *logical, const char *bytes, int length)
{
	if (logical->kind == LOGICAL_DECIMAL)
		return decimal_to_text(out, bytes, length, logical->scale);
	if (logical->kind == LOGICAL_DURATION && length == DURATION_BYTES)
		put_duration(out, bytes);
	else if (logical->kind == LOGICAL_UUID && length == UUID_LEN)
		put_quoted(out, DatumGetCString(DirectFunctionCall1(uuid_out, PointerGetDatum(bytes))));
	else
	{
		appendStringInfoString(out, "\"\\\\x");
		enlargeStringInfo(out, length * 2);
		out->len += (int) hex_encode(bytes, length, out->data + out->len);
		appendStringInfoChar(out, '"');
	}
	return true;
}

/* Write a string that starts with a backslash, escaping that unlike the one that starts bytes. */
static void
put_unlike_bytes(StringInfo out, const char *text, int length)
{
	int quote;

	appendStringInfoString(out, "\"\\u005");
	quote = out->len;
	json_put_string(out, text + 1, length - 1);
	out->data[quote] = 'c';
}

/*
 * JSON in a string is unwrapped only in an array.  Elsewhere that is left to whoever knows the
 * column, and can tell JSON's null from SQL's.
 */
void
logical_put_string(StringInfo out, const Logical *logical, const char *text, int length,
				   bool is_element)
{
	LogicalKind kind = logical->kind;
	Field inner;

	if ((kind == LOGICAL_NUMBER || (kind == LOGICAL_JSON && is_element)) &&
		json_read(text, length, &inner, NULL) &&
		(kind == LOGICAL_JSON || inner.kind == FIELD_NUMBER))
		appendBinaryStringInfo(out, inner.json, inner.json_length);
	else if (length > 1 && text[0] == '\\' && text[1] == 'x')
		put_unlike_bytes(out, text, length);
	else
		json_put_string(out, text,
						length -
							(kind == LOGICAL_ZONELESS && length > 0 && text[length - 1] == 'Z'));
}
