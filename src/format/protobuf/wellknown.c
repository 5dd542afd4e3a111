/*
 * The message types that stand for a time, a number or some other plain value.
 *
 * Each is decoded as a record, and then converted.  One that is out of its range, such as a date
 * without a year, stays a record.  So nothing of it is lost in jsonb, and it fits no column of the
 * type that it should have.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/datetime.h"

#include "format/protobuf/scalar.h"
#include "format/protobuf/wellknown.h"
#include "format/value/bounds.h"

#define MAX_FIELDS 6
#define NANOS_PER_MICRO (NANOS / MICROS)

/* The ranges that the types state: the years 1 to 9999, and 10,000 years. */
#define LAST_YEAR 9999
#define FIRST_SECOND INT64CONST(-62135596800)
#define LAST_SECOND INT64CONST(253402300799)
#define MAX_DURATION_SECONDS INT64CONST(315576000000)

struct WellKnown
{
	const char *name;
	ProtoKind kinds[MAX_FIELDS]; /* of its fields, which are numbered from 1 */

	/* Replace the value, or leave it if it is out of range. */
	void (*convert)(const TypedValue *fields, TypedValue *value);
	const SchemaType *type; /* NULL for that of its only field */
	bool is_repeated;		/* its only field is */
};

static const SchemaType instant = {SCHEMA_LONG, {LOGICAL_INSTANT, TIMESTAMPTZOID, MICROS}};
static const SchemaType duration = {SCHEMA_LONG, {LOGICAL_TIME, INTERVALOID, MICROS}};
static const SchemaType time_of_day = {SCHEMA_LONG, {LOGICAL_TIME, TIMEOID, NANOS}};
static const SchemaType day = {SCHEMA_INT, {LOGICAL_DATE, DATEOID}};
static const SchemaType decimal = {SCHEMA_RECORD, {LOGICAL_VARIABLE_DECIMAL, NUMERICOID}};
static const SchemaType digits = {SCHEMA_STRING, {LOGICAL_NUMBER, NUMERICOID}};
static const SchemaType any_json = {SCHEMA_UNION};

/* An int64 of nanoseconds is too small for either range, so such a value is text. */
static const SchemaType precise_time = {SCHEMA_STRING, {LOGICAL_TEXT}};

static bool
is_between(int64 number, int64 low, int64 high)
{
	return number >= low && number <= high;
}

static void
set_precise_time(const char *text, TypedValue *value)
{
	*value = (TypedValue){&precise_time, .bytes = {text, (int) strlen(text)}};
}

static void
convert_timestamp(const TypedValue *fields, TypedValue *value)
{
	int64 seconds = fields[0].integer;
	int64 nanos = fields[1].integer;
	int64 since_first = seconds;
	struct pg_tm tm;

	if (!is_between(seconds, FIRST_SECOND, LAST_SECOND) || !is_between(nanos, 0, NANOS - 1))
		return;
	if (nanos % NANOS_PER_MICRO == 0)
	{
		*value = (TypedValue){&instant, .integer = (seconds * MICROS) + (nanos / NANOS_PER_MICRO)};
		return;
	}
	since_first -= FIRST_SECOND;
	j2date(date2j(1, 1, 1) + (int) (since_first / SECS_PER_DAY), &tm.tm_year, &tm.tm_mon,
		   &tm.tm_mday);
	set_precise_time(psprintf("%04d-%02d-%02dT%02d:%02d:%02d.%09d+00:00", tm.tm_year, tm.tm_mon,
							  tm.tm_mday, (int) (since_first % SECS_PER_DAY / SECS_PER_HOUR),
							  (int) (since_first % SECS_PER_HOUR / SECS_PER_MINUTE),
							  (int) (since_first % SECS_PER_MINUTE), (int) nanos),
					 value);
}

static void
convert_duration(const TypedValue *fields, TypedValue *value)
{
	int64 seconds = fields[0].integer;
	int64 nanos = fields[1].integer;

	if (!is_between(seconds, -MAX_DURATION_SECONDS, MAX_DURATION_SECONDS) ||
		!is_between(nanos, seconds > 0 ? 0 : 1 - NANOS, seconds < 0 ? 0 : NANOS - 1))
		return;
	if (nanos % NANOS_PER_MICRO == 0)
	{
		*value = (TypedValue){&duration, .integer = (seconds * MICROS) + (nanos / NANOS_PER_MICRO)};
		return;
	}
	set_precise_time(psprintf("%s%02d:%02d:%02d.%09d", nanos < 0 ? "-" : "",
							  abs((int) (seconds / SECS_PER_HOUR)),
							  abs((int) (seconds % SECS_PER_HOUR / SECS_PER_MINUTE)),
							  abs((int) (seconds % SECS_PER_MINUTE)), abs((int) nanos)),
					 value);
}

static void
convert_date(const TypedValue *fields, TypedValue *value)
{
	int year = (int) fields[0].integer;
	int month = (int) fields[1].integer;
	int day_of_month = (int) fields[2].integer;

	if (is_between(year, 1, LAST_YEAR) && is_between(month, 1, MONTHS_PER_YEAR) &&
		is_between(day_of_month, 1, day_tab[isleap(year)][month - 1]))
		*value =
			(TypedValue){&day, .integer = date2j(year, month, day_of_month) - UNIX_EPOCH_JDATE};
}

static void
convert_time_of_day(const TypedValue *fields, TypedValue *value)
{
	int64 nanos;

	if (!is_between(fields[0].integer, 0, HOURS_PER_DAY) ||
		!is_between(fields[1].integer, 0, MINS_PER_HOUR - 1) ||
		!is_between(fields[2].integer, 0, SECS_PER_MINUTE - 1) ||
		!is_between(fields[3].integer, 0, NANOS - 1))
		return;
	nanos = (fields[0].integer * SECS_PER_HOUR) + (fields[1].integer * SECS_PER_MINUTE) +
			fields[2].integer;
	nanos = (nanos * NANOS) + fields[3].integer;
	if (nanos <= SECS_PER_DAY * NANOS)
		*value = (TypedValue){&time_of_day, .integer = nanos};
}

static void
set_decimal(Slice unscaled, int64 scale, TypedValue *value)
{
	if (unscaled.length == 0)
		unscaled = (Slice){"\0", 1};
	if (unscaled.length <= MAX_DECIMAL_BYTES)
		*value = (TypedValue){&decimal, .integer = scale, .bytes = unscaled};
}

static void
convert_decimal(const TypedValue *fields, TypedValue *value)
{
	set_decimal(fields[0].bytes, fields[2].integer, value);
}

static void
convert_debezium_decimal(const TypedValue *fields, TypedValue *value)
{
	set_decimal(fields[1].bytes, fields[0].integer, value);
}

/* Google's decimal is text, and an empty one means zero. */
static void
convert_digits(const TypedValue *fields, TypedValue *value)
{
	if (fields[0].bytes.data != NULL)
		*value = (TypedValue){&digits, .bytes = fields[0].bytes.length > 0 ? fields[0].bytes :
																			 (Slice){"0", 1}};
}

static void
unwrap(const TypedValue *fields, TypedValue *value)
{
	*value = fields[0];
}

/* A Value is a oneof, whose first member stands for null. */
static void
convert_value(const TypedValue *fields, TypedValue *value)
{
	*value = (TypedValue){&scalar_null};
	for (int i = 1; i < MAX_FIELDS; i++)
	{
		if (fields[i].type->kind != SCHEMA_NULL)
			*value = fields[i];
	}
}

static const WellKnown known[] = {
	{"google.protobuf.Timestamp", {PROTO_INT64, PROTO_INT32}, convert_timestamp, &instant},
	{"google.protobuf.Duration", {PROTO_INT64, PROTO_INT32}, convert_duration, &duration},
	{"google.protobuf.DoubleValue", {PROTO_DOUBLE}, unwrap},
	{"google.protobuf.FloatValue", {PROTO_FLOAT}, unwrap},
	{"google.protobuf.Int64Value", {PROTO_INT64}, unwrap},
	{"google.protobuf.UInt64Value", {PROTO_UINT64}, unwrap},
	{"google.protobuf.Int32Value", {PROTO_INT32}, unwrap},
	{"google.protobuf.UInt32Value", {PROTO_UINT32}, unwrap},
	{"google.protobuf.BoolValue", {PROTO_BOOL}, unwrap},
	{"google.protobuf.StringValue", {PROTO_STRING}, unwrap},
	{"google.protobuf.BytesValue", {PROTO_BYTES}, unwrap},
	{"google.protobuf.FieldMask", {PROTO_STRING}, unwrap, NULL, true},
	{"google.protobuf.Struct", {PROTO_MESSAGE}, unwrap, &any_json, true},
	{"google.protobuf.ListValue", {PROTO_MESSAGE}, unwrap, &any_json, true},
	{"google.protobuf.Value",
	 {PROTO_ENUM, PROTO_DOUBLE, PROTO_STRING, PROTO_BOOL, PROTO_MESSAGE, PROTO_MESSAGE},
	 convert_value,
	 &any_json},
	{"google.type.Date", {PROTO_INT32, PROTO_INT32, PROTO_INT32}, convert_date, &day},
	{"google.type.TimeOfDay",
	 {PROTO_INT32, PROTO_INT32, PROTO_INT32, PROTO_INT32},
	 convert_time_of_day,
	 &time_of_day},
	{"google.type.Decimal", {PROTO_STRING}, convert_digits, &digits},
	{"confluent.type.Decimal", {PROTO_BYTES, PROTO_UINT32, PROTO_INT32}, convert_decimal, &decimal},

	/* Confluent's converter nests Debezium's type in each message that uses it. */
	{"VariableScaleDecimal", {PROTO_INT32, PROTO_BYTES}, convert_debezium_decimal, &decimal}};

/* Anyone may declare a type under one of these names, so its fields must be as expected too. */
static bool
has_fields_of(const ProtoMessage *message, const WellKnown *type)
{
	int count = 0;

	while (count < MAX_FIELDS && type->kinds[count] != 0)
		count++;
	if (message->field_count != count)
		return false;
	for (int i = 0; i < count; i++)
	{
		const ProtoField *field = &message->fields[i];

		if (field->shared.number != i + 1 || field->kind != type->kinds[i] ||
			field->is_repeated != type->is_repeated)
			return false;
	}
	return true;
}

/* NULL for an ordinary message type.  Its fields need have only their numbers and kinds. */
const WellKnown *
well_known_find(const ProtoMessage *message)
{
	for (size_t i = 0; i < lengthof(known); i++)
	{
		if (type_is_named(message->record.name, known[i].name) && has_fields_of(message, &known[i]))
			return &known[i];
	}
	return NULL;
}

/* The type that a well-known message stands for.  Its fields that are no messages have theirs. */
const SchemaType *
well_known_type(const ProtoMessage *message)
{
	const SchemaType *type = message->well_known->type;

	return type ? type : message->fields[0].shared.type;
}

/* Replace a finished record of a well-known type by the value that it stands for. */
void
well_known_convert(const ProtoMessage *message, TypedValue *value)
{
	if (!typed_has_unknown_fields(value))
		message->well_known->convert(value->parts, value);
}
