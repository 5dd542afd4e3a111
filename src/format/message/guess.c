/*
 * Reading a value of Debezium's that has no schema, by the type of its column.
 *
 * Without an envelope, only timestamps are read so, and only if their unit is given.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "format/bounds.h"
#include "format/decimal.h"
#include "format/json.h"
#include "format/message/guess.h"
#include "format/message/translate.h"
#include "format/number.h"

/* Counts of up to 13 digits of milliseconds are the years from 1653 to 2286. */
#define LIKELY_SECONDS INT64CONST(10000000000)

/* The days that stand for "always" and "never" in many databases, counted from 1970. */
#define FIRST_DAY_OF_1 (-719162)
#define LAST_DAY_OF_9999 2932896

typedef struct Guess
{
	const MessageOptions *options;
	StringInfoData out;
	const char *doubt;
} Guess;

static int64
timestamp_unit(int64 count)
{
	for (int64 unit = MILLIS; unit < NANOS; unit *= 1000)
	{
		int64 seconds = count / unit;
		int64 day = seconds / SECS_PER_DAY;

		if ((seconds > -LIKELY_SECONDS && seconds < LIKELY_SECONDS) || day == FIRST_DAY_OF_1 ||
			day == LAST_DAY_OF_9999)
			return unit;
	}
	return NANOS;
}

/* A small count is any time in milliseconds, or one just after midnight in a finer unit. */
static int64
time_unit(Guess *guess, int32 precision, int64 count)
{
	if (count > SECS_PER_DAY * MILLIS)
		return count > SECS_PER_DAY * MICROS ? NANOS : MICROS;
	if (precision < 0 && count != 0)
		guess->doubt = "is ambiguous without timestamp_unit or a precision";
	return precision > 3 ? MICROS : MILLIS;
}

static Logical
integer_meaning(Guess *guess, const Converter *column, int64 count)
{
	int64 unit = guess->options->timestamp_unit;
	Oid type = column->type;

	if (type == TIMESTAMPOID || type == TIMESTAMPTZOID)
		return (Logical){LOGICAL_INSTANT, type, unit ? unit : timestamp_unit(count)};
	if (guess->options->is_debezium && type == DATEOID)
		return (Logical){LOGICAL_DATE, type};
	if (guess->options->is_debezium && type == TIMEOID)
		return (Logical){LOGICAL_TIME, type,
						 unit ? unit : time_unit(guess, column->input.typmod, count)};
	if (guess->options->is_debezium && type == INTERVALOID)
		return (Logical){LOGICAL_TIME, type, MICROS};
	return (Logical){LOGICAL_NONE};
}

/* A string such as "1234" is both a number and base64. */
static bool
put_decimal(Guess *guess, const Converter *column, const Field *field)
{
	bool is_number = number_read(field->value, field->length, DECIMAL_POINT, NULL);
	int precision;
	int scale;
	Slice bytes;

	if (field_is(field, "Infinity") || !translate_base64(field, &bytes) || bytes.length == 0)
		return false;
	if (!decimal_read_typmod(column->input.typmod, &precision, &scale))
		guess->doubt = is_number ? guess->doubt : "is in base64, and its type has no scale";
	else if (is_number)
		guess->doubt = "is ambiguous, being both a number and base64";
	else
		return decimal_to_text(&guess->out, bytes.data, bytes.length, scale);
	return false;
}

/* False if the value stands as it is. */
static bool
put_scalar(Guess *guess, const Converter *column, const Field *field)
{
	static const AvroType variable = {AVRO_RECORD, {LOGICAL_VARIABLE_DECIMAL}};
	Logical logical = {LOGICAL_NONE};
	int64 count;
	Slice bytes;

	if (field->kind == FIELD_NUMBER && number_to_int64(field->value, field->length, &count))
	{
		logical = integer_meaning(guess, column, count);
		logical_put_integer(&guess->out, &logical, count);
		return true;
	}
	if (!guess->options->is_debezium)
		return false;
	if (column->family == FAMILY_JSON && field->kind == FIELD_STRING)
	{
		logical_put_string(&guess->out, &(Logical){LOGICAL_JSON}, field->value, field->length,
						   true);
		return true;
	}
	if ((column->family == FAMILY_NUMBER || column->family == FAMILY_INTEGER) &&
		json_is_object(field))
		return translate_value(&variable, field, BYTES_BASE64, false, &guess->out);
	if (column->type == BYTEAOID && translate_base64(field, &bytes))
		return logical_put_bytes(&guess->out, &logical, bytes.data, bytes.length);
	return column->type == NUMERICOID && put_decimal(guess, column, field);
}

static void
put_value(Guess *guess, const Converter *column, const Field *field)
{
	Record elements;

	CHECK_FOR_INTERRUPTS();
	if (column->base != NULL)
		column = column->base;
	if (column->element != NULL && json_elements(field, &elements))
	{
		appendStringInfoChar(&guess->out, '[');
		for (int i = 0; i < elements.count && guess->doubt == NULL; i++)
		{
			if (i > 0)
				appendStringInfoChar(&guess->out, ',');
			put_value(guess, column->element, &elements.fields[i]);
		}
		appendStringInfoChar(&guess->out, ']');
	}
	else if (!put_scalar(guess, column, field))
		appendBinaryStringInfo(&guess->out, field->json, field->json_length);
	if (guess->out.len > MEGABYTES(MAX_DECODED_MB))
		guess->doubt = "is too large";
}

/* Make the field one that its column can read, and return NULL; or words to follow its name. */
const char *
guess_field(const Converter *column, const MessageOptions *options, Field *field)
{
	Guess guess = {options};

	if (column->family == FAMILY_JSON && field->kind == FIELD_STRING && options->is_debezium)
		field->kind = FIELD_TEXT;
	if (column->family == FAMILY_TEXT || column->family == FAMILY_JSON ||
		column->family == FAMILY_BOOLEAN || field->kind == FIELD_NULL ||
		(field->kind == FIELD_NUMBER &&
		 (column->family == FAMILY_INTEGER || column->family == FAMILY_NUMBER)))
		return NULL;
	initStringInfo(&guess.out);
	put_value(&guess, column, field);
	json_set_field(field, guess.out.data, guess.out.len);
	return guess.doubt;
}
