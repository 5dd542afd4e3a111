/*
 * The logical types of Avro and Kafka Connect, written as JSON that a column's type can read.
 */
#ifndef DLT_FORMAT_VALUE_LOGICAL_H
#define DLT_FORMAT_VALUE_LOGICAL_H

#include "datatype/timestamp.h"
#include "lib/stringinfo.h"

#include "format/value/record.h"

#define MILLIS INT64CONST(1000)
#define MICROS INT64CONST(1000000)
#define NANOS INT64CONST(1000000000)

#define UNIX_EPOCH_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) /* before ours */
#define DURATION_BYTES 12

typedef enum LogicalKind
{
	LOGICAL_NONE,

	/* Of an integer. */
	LOGICAL_DATE,
	LOGICAL_TIME, /* of day, or a length of it */
	LOGICAL_INSTANT,
	LOGICAL_LOCAL_TIMESTAMP,

	/* Of bytes; a UUID also of a string. */
	LOGICAL_BITS,
	LOGICAL_DECIMAL,
	LOGICAL_DURATION,
	LOGICAL_UUID,

	/* Of a string. */
	LOGICAL_TEXT,	  /* that the type reads as it is */
	LOGICAL_ZONELESS, /* that ends in a Z which means nothing */
	LOGICAL_NUMBER,
	LOGICAL_JSON,

	/* Of a record with a scale and a value. */
	LOGICAL_VARIABLE_DECIMAL
} LogicalKind;

typedef struct Logical
{
	LogicalKind kind;
	Oid type;		  /* of a column for it */
	int64 per_second; /* of a time */
	int precision;	  /* a decimal's digits, or the number of bits; 0 if unknown */
	int scale;
} Logical;

extern Logical logical_find(const char *name);
extern bool logical_to_timestamp(int64 count, int64 per_second, Timestamp *result);
extern uint64 logical_little_endian(const char *bytes, int length);

extern void logical_put_integer(StringInfo out, const Logical *logical, int64 value);
extern bool logical_put_bytes(StringInfo out, const Logical *logical, const char *bytes,
							  int length);
extern void logical_put_string(StringInfo out, const Logical *logical, const char *text, int length,
							   bool is_element);

/* Did logical_put_bytes() write this field in hex?  logical_put_string() never writes the like. */
static inline bool
logical_is_bytes(const Field *field)
{
	return field->kind == FIELD_STRING && strncmp(field->json, "\"\\\\x", 4) == 0;
}

#endif
