/*
 * Making a value of a number type from text.
 *
 * The server's input functions round to the column's type.  Here such a value does not fit.
 */
#include "postgres.h"

#include <float.h>

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "format/value/convert_types.h"
#include "format/value/decimal.h"
#include "format/value/number.h"

/* So many digits tell any two values of type double precision apart. */
#define DOUBLE_ROUND_TRIP_DIGITS 17

/* The most that we ask snprintf() for. */
#define MAX_FLOAT_DIGITS 200

/* A price has so few digits that its hundredths cannot overflow an int64. */
#define MAX_PRICE_BYTES 15

/* The digits of a number from the first to the last that is not zero. */
typedef struct Significand
{
	const char *first;
	int count;
	int64 scale; /* the place of the last: 2 for hundredths, -2 for hundreds */
} Significand;

/*
 * Find the significant digits of a number in SQL's spelling, which an input function has accepted.
 */
static Significand
significand_of(const char *plain)
{
	Significand result = {0};
	const char *c = plain + (*plain == '-');
	bool is_in_fraction = false;
	int zeros = 0;

	for (; *c == '.' || isdigit((uint8) *c); c++)
	{
		if (*c == '.')
		{
			is_in_fraction = true;
			continue;
		}
		result.scale += is_in_fraction;
		if (*c == '0')
		{
			zeros += result.first != NULL;
			continue;
		}
		if (result.first == NULL)
			result.first = c;
		result.count += zeros + 1;
		zeros = 0;
	}
	result.scale -= zeros;
	if (result.count > 0 && (*c == 'e' || *c == 'E'))
		result.scale -= strtol(c + 1, NULL, 10);
	return result;
}

static bool
has_same_digits(Significand wanted, const char *plain)
{
	Significand found = significand_of(plain);

	if (found.count != wanted.count || found.scale != wanted.scale)
		return false;
	for (int i = 0; i < found.count; i++)
	{
		found.first += *found.first == '.';
		wanted.first += *wanted.first == '.';
		if (*found.first++ != *wanted.first++)
			return false;
	}
	return true;
}

/* Does the float give the digits back, in its shortest form or when printed with as many? */
static bool
float_keeps_digits(Oid type, Datum value, Significand digits)
{
	char text[MAX_FLOAT_DIGITS + DOUBLE_SHORTEST_DECIMAL_LEN];
	double number = type == FLOAT4OID ? DatumGetFloat4(value) : DatumGetFloat8(value);

	if (digits.count <= (type == FLOAT4OID ? FLT_DIG : DBL_DIG))
		return true;
	if (type == FLOAT4OID)
		(void) float_to_shortest_decimal_buf(DatumGetFloat4(value), text);
	else
		(void) double_to_shortest_decimal_buf(number, text);
	if (has_same_digits(digits, text))
		return true;
	snprintf(text, sizeof(text), "%.*e", Min(digits.count, MAX_FLOAT_DIGITS) - 1, number);
	return has_same_digits(digits, text);
}

/* For numeric, real and double precision. */
static Fit
to_fraction(Converter *self, char *plain, bool is_json_number, Datum *value)
{
	Significand digits;
	int precision;
	int scale = 0;

	if (!input_try(&self->input, plain, value))
		return FIT_NONE;
	if (self->type == NUMERICOID && !decimal_read_typmod(self->input.typmod, &precision, &scale))
		return FIT_VALUE;
	digits = significand_of(plain);
	if (self->type == NUMERICOID)
		return digits.count == 0 || digits.scale <= scale ? FIT_VALUE : FIT_NONE;

	/* Programs write a double in up to 17 digits, and some do not choose the nearest last one. */
	if (is_json_number && self->type == FLOAT8OID && digits.count <= DOUBLE_ROUND_TRIP_DIGITS &&
		strpbrk(plain, ".eE") != NULL)
		return FIT_VALUE;
	return float_keeps_digits(self->type, *value, digits) ? FIT_VALUE : FIT_NONE;
}

static Fit
integer_datum(const Converter *self, int64 number, Datum *value)
{
	*value = Int64GetDatum(number);
	if (self->type == INT8OID)
		return FIT_VALUE;
	if (self->type == INT4OID)
		return number == (int32) number ? FIT_VALUE : FIT_NONE;
	return number == (int16) number ? FIT_VALUE : FIT_NONE;
}

/* 12.0 is an integer, and 12.5 is not rounded to one. */
static Fit
to_integer(Converter *self, char *plain, Datum *value)
{
	const char *fraction;
	int64 number;

	if (strpbrk(plain, "eE") != NULL)
	{
		if (!input_try(&self->input, plain, value))
			return FIT_NONE;
		plain = DatumGetCString(DirectFunctionCall1(numeric_out, *value));
	}
	fraction = plain + strcspn(plain, ".");
	if ((*fraction != '\0' && fraction[1 + strspn(fraction + 1, "0")] != '\0') ||
		!number_to_int64(plain, (int) (fraction - plain), &number))
		return FIT_NONE;
	return integer_datum(self, number, value);
}

/* Would reading this spelling into the column lose something, or make something up? */
static bool
is_misread(const Converter *self, const WrittenNumber *number)
{
	if (number->is_amount && !self->takes_amounts)
		return true;
	if (self->is_inferred &&
		(number->is_code || (number->may_be_text && self->family == FAMILY_INTEGER)))
		return true;
	if (self->type == NUMERICOID)
		return number->is_cut && number->has_plus_in_exponent && !self->is_of_message;
	return number->is_cut && self->family == FAMILY_INTEGER;
}

/*
 * Make a numeric of the likes of 12, -0.5 and 12,50, several times faster than numeric_in() does.
 * False for any other spelling: with three decimals it may be in doubt, and 007 may be a code.
 */
static bool
read_price(Converter *self, const char *text, int length, Convention convention, Datum *value)
{
	const char *start = text + (*text == '-');
	const char *end = text + length;
	const char *mark = NULL;
	int64 digits = 0;

	if (length > MAX_PRICE_BYTES || start == end)
		return false;
	for (const char *at = start; at < end; at++)
	{
		if (*at >= '0' && *at <= '9')
			digits = (digits * 10) + (*at - '0');
		else if ((*at == '.' || *at == ',') && mark == NULL && at > start)
			mark = at;
		else
			return false;
	}
	if (*start == '0' && start + 1 != (mark ? mark : end))
		return false;
	if (start > text)
		digits = -digits;
	if (mark == NULL)
		*value = NumericGetDatum(int64_to_numeric(digits));
	else
	{
		Convention shown = *mark == '.' ? DECIMAL_POINT : DECIMAL_COMMA;
		int scale = (int) (end - mark) - 1;

		if (scale < 1 || scale > 2 || (convention != CONVENTION_UNKNOWN && convention != shown))
			return false;
		if (convention == CONVENTION_UNKNOWN)
			self->shown = shown;
		*value = NumericGetDatum(int64_div_fast_to_numeric(digits, scale));
	}
	return true;
}

/* The text is a number of JSON, which has one spelling and is never a code. */
Fit
numeric_from_json(Converter *self, const char *text, int length, Datum *value)
{
	int64 integer;

	if (self->type == NUMERICOID && self->input.typmod < 0 &&
		read_price(self, text, length, DECIMAL_POINT, value))
		return FIT_VALUE;
	if (self->family == FAMILY_NUMBER)
		return to_fraction(self, pnstrdup(text, length), true, value);
	if (number_to_int64(text, length, &integer))
		return integer_datum(self, integer, value);
	return to_integer(self, pnstrdup(text, length), value);
}

/* The text is not empty, and has no spaces around it. */
Fit
numeric_from_text(Converter *self, const char *text, int length, Convention convention,
				  Datum *value)
{
	WrittenNumber number;
	int64 integer;
	char *plain;

	/* Most integers are plain digits.  One that starts with a zero may be a code. */
	if (self->family == FAMILY_INTEGER && number_to_int64(text, length, &integer) &&
		(length == 1 || text[*text == '-'] != '0'))
		return integer_datum(self, integer, value);
	if (self->is_of_message && convention == CONVENTION_UNKNOWN)
	{
		if (memchr(text, ',', length) != NULL)
			return FIT_NONE;
		convention = DECIMAL_POINT;
	}
	if (self->type == NUMERICOID && self->input.typmod < 0 &&
		read_price(self, text, length, convention, value))
		return FIT_VALUE;
	plain = palloc(length + NUMBER_EXTRA_BYTES);
	if (!number_parse(text, length, convention, plain, &number) || is_misread(self, &number))
		return FIT_NONE;
	self->currency = number.currency;
	if (convention == CONVENTION_UNKNOWN)
	{
		self->shown = number.shown;
		if (number.shown == DECIMAL_MARKS)
			return FIT_IN_DOUBT;
	}
	if (self->family == FAMILY_INTEGER)
		return to_integer(self, plain, value);
	return to_fraction(self, plain, false, value);
}
