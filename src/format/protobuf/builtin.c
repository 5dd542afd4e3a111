/*
 * The files that a schema may import without a reference, because Confluent's registry has them
 * built in.  Those of google/protobuf come with protoc, and the others are declared here.
 */
#include "postgres.h"

#include "format/protobuf/builtin.h"

#define PROTO3 "syntax = 'proto3'; "
#define GOOGLE_TYPE PROTO3 "package google.type; "
#define CONFLUENT_TYPE PROTO3 "package confluent.type; "

static const char *const of_protoc[] = {"google/protobuf/any.proto",
										"google/protobuf/api.proto",
										"google/protobuf/descriptor.proto",
										"google/protobuf/duration.proto",
										"google/protobuf/empty.proto",
										"google/protobuf/field_mask.proto",
										"google/protobuf/source_context.proto",
										"google/protobuf/struct.proto",
										"google/protobuf/timestamp.proto",
										"google/protobuf/type.proto",
										"google/protobuf/wrappers.proto"};

static const struct
{
	const char *name;
	const char *text;
} declared[] = {
	{CONFLUENT_META,
	 PROTO3 "package confluent; import 'google/protobuf/descriptor.proto'; "
			"message Meta { string doc = 1; map<string, string> params = 2; "
			"repeated string tags = 3; repeated Rule rules = 4; } "
			"message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; } "
			"extend google.protobuf.FileOptions { Meta file_meta = 1088; } "
			"extend google.protobuf.MessageOptions { Meta message_meta = 1088; } "
			"extend google.protobuf.FieldOptions { Meta field_meta = 1088; } "
			"extend google.protobuf.EnumOptions { Meta enum_meta = 1088; } "
			"extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"},
	{"confluent/type/decimal.proto",
	 CONFLUENT_TYPE "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"},
	{"confluent/types/decimal.proto", PROTO3 "import public 'confluent/type/decimal.proto';"},
	{"confluent/type/variant.proto",
	 CONFLUENT_TYPE "message Variant { bytes metadata = 1; bytes value = 2; }"},
	{"google/type/calendar_period.proto",
	 GOOGLE_TYPE "enum CalendarPeriod { CALENDAR_PERIOD_UNSPECIFIED = 0; DAY = 1; WEEK = 2; "
				 "FORTNIGHT = 3; MONTH = 4; QUARTER = 5; HALF = 6; YEAR = 7; }"},
	{"google/type/color.proto",
	 GOOGLE_TYPE "import 'google/protobuf/wrappers.proto'; message Color { float red = 1; "
				 "float green = 2; float blue = 3; google.protobuf.FloatValue alpha = 4; }"},
	{"google/type/date.proto",
	 GOOGLE_TYPE "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"},
	{"google/type/datetime.proto",
	 GOOGLE_TYPE "import 'google/protobuf/duration.proto'; message DateTime { int32 year = 1; "
				 "int32 month = 2; int32 day = 3; int32 hours = 4; int32 minutes = 5; "
				 "int32 seconds = 6; int32 nanos = 7; oneof time_offset { "
				 "google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; } } "
				 "message TimeZone { string id = 1; string version = 2; }"},
	{"google/type/dayofweek.proto",
	 GOOGLE_TYPE "enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2; "
				 "WEDNESDAY = 3; THURSDAY = 4; FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; }"},
	{"google/type/decimal.proto", GOOGLE_TYPE "message Decimal { string value = 1; }"},
	{"google/type/expr.proto",
	 GOOGLE_TYPE "message Expr { string expression = 1; string title = 2; "
				 "string description = 3; string location = 4; }"},
	{"google/type/fraction.proto",
	 GOOGLE_TYPE "message Fraction { int64 numerator = 1; int64 denominator = 2; }"},
	{"google/type/interval.proto",
	 GOOGLE_TYPE "import 'google/protobuf/timestamp.proto'; message Interval { "
				 "google.protobuf.Timestamp start_time = 1; "
				 "google.protobuf.Timestamp end_time = 2; }"},
	{"google/type/latlng.proto",
	 GOOGLE_TYPE "message LatLng { double latitude = 1; double longitude = 2; }"},
	{"google/type/money.proto",
	 GOOGLE_TYPE "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"},
	{"google/type/month.proto",
	 GOOGLE_TYPE "enum Month { MONTH_UNSPECIFIED = 0; JANUARY = 1; FEBRUARY = 2; MARCH = 3; "
				 "APRIL = 4; MAY = 5; JUNE = 6; JULY = 7; AUGUST = 8; SEPTEMBER = 9; "
				 "OCTOBER = 10; NOVEMBER = 11; DECEMBER = 12; }"},
	{"google/type/phone_number.proto",
	 GOOGLE_TYPE "message PhoneNumber { message ShortCode { string region_code = 1; "
				 "string number = 2; } oneof kind { string e164_number = 1; "
				 "ShortCode short_code = 2; } string extension = 3; }"},
	{"google/type/postal_address.proto",
	 GOOGLE_TYPE "message PostalAddress { int32 revision = 1; string region_code = 2; "
				 "string language_code = 3; string postal_code = 4; string sorting_code = 5; "
				 "string administrative_area = 6; string locality = 7; string sublocality = 8; "
				 "repeated string address_lines = 9; repeated string recipients = 10; "
				 "string organization = 11; }"},
	{"google/type/quaternion.proto",
	 GOOGLE_TYPE "message Quaternion { double x = 1; double y = 2; double z = 3; double w = 4; }"},
	{"google/type/timeofday.proto",
	 GOOGLE_TYPE "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; "
				 "int32 nanos = 4; }"}};

/* Our own copy of the name, if protoc has that file; else NULL. */
const char *
builtin_of_protoc(const char *name)
{
	for (size_t i = 0; i < lengthof(of_protoc); i++)
	{
		if (strcmp(name, of_protoc[i]) == 0)
			return of_protoc[i];
	}
	return NULL;
}

/* The text of any other file that is built in, or NULL. */
const char *
builtin_text(const char *name)
{
	for (size_t i = 0; i < lengthof(declared); i++)
	{
		if (strcmp(name, declared[i].name) == 0)
			return declared[i].text;
	}
	return NULL;
}
