/*
 * Decimals as Avro and Kafka Connect send them: the digits as one integer, in two's complement with
 * the highest byte first, and a scale that is given elsewhere.
 */
#include "postgres.h"

#include "utils/numeric.h"

#include "format/value/bounds.h"
#include "format/value/decimal.h"

#define CHUNK_DIGITS 9
#define CHUNK 1000000000
#define MAX_DIGITS ((MAX_DECIMAL_BYTES * 3) + CHUNK_DIGITS)

static void
negate(uint8 *bytes, int length)
{
	int carry = 1;

	for (int i = length - 1; i >= 0; i--)
	{
		carry += (uint8) ~bytes[i];
		bytes[i] = (uint8) carry;
		carry >>= 8;
	}
}

/*
 * Write an unsigned big-endian integer in decimal, backwards from the end, and return its start.
 * This is long division by 10^9, which leaves the bytes zero.
 */
static char *
write_digits(uint8 *bytes, int length, char *end)
{
	char *start = end;

	for (int first = 0; first < length;)
	{
		uint64 rest = 0;

		for (int i = first; i < length; i++)
		{
			rest = (rest << 8) | bytes[i];
			bytes[i] = (uint8) (rest / CHUNK);
			rest %= CHUNK;
		}
		while (first < length && bytes[first] == 0)
			first++;
		for (int i = 0; i < CHUNK_DIGITS && (i == 0 || rest > 0 || first < length); i++, rest /= 10)
			*--start = (char) ('0' + (rest % 10));
	}
	return start;
}

/* Append a decimal as a number of JSON.  False if it has no bytes, or too many. */
bool
decimal_to_text(StringInfo out, const char *bytes, int length, int32 scale)
{
	uint8 size[MAX_DECIMAL_BYTES];
	char buffer[MAX_DIGITS];
	char *end = buffer + MAX_DIGITS;
	bool has_point = scale > 0 && scale <= NUMERIC_MAX_PRECISION;
	char *digits;

	if (length < 1 || length > MAX_DECIMAL_BYTES)
		return false;
	memcpy(size, bytes, length);
	if (IS_HIGHBIT_SET(*bytes))
	{
		negate(size, length);
		appendStringInfoChar(out, '-');
	}
	digits = write_digits(size, length, end);
	if (has_point)
	{
		while (end - digits <= scale)
			*--digits = '0';
		appendBinaryStringInfo(out, digits, (int) (end - digits) - scale);
		appendStringInfoChar(out, '.');
		appendBinaryStringInfo(out, end - scale, scale);
		return true;
	}
	appendBinaryStringInfo(out, digits, (int) (end - digits));
	if (scale != 0)
		appendStringInfo(out, "e%lld", -(long long) scale);
	return true;
}

/* Multiply by ten and add a digit.  The number ends at the end, and its start is returned. */
static uint8 *
push_digit(uint8 *start, uint8 *end, int digit)
{
	for (uint8 *at = end - 1; at >= start; at--)
	{
		digit += *at * 10;
		*at = (uint8) digit;
		digit >>= 8;
	}
	if (digit > 0)
		*--start = (uint8) digit;
	return start;
}

/* Encode what numeric_out() writes of a finite number.  NULL if it does not fit. */
const char *
decimal_from_text(const char *text, int precision, int scale, int *length)
{
	bool is_negative = *text == '-';
	const char *at = text + is_negative + (text[is_negative] == '0');
	int room = (precision / 2) + 2;
	uint8 *end = (uint8 *) palloc(room) + room;
	uint8 *start = end;

	if ((int) strcspn(at, ".") > precision - scale)
		return NULL;
	while (*at != '\0' && *at != '.')
		start = push_digit(start, end, *at++ - '0');
	at += *at == '.';
	for (int i = 0; i < scale; i++)
		start = push_digit(start, end, *at != '\0' ? *at++ - '0' : 0);
	if (at[strspn(at, "0")] != '\0')
		return NULL;

	/* Add a byte for the sign, and drop it again if the next byte shows that sign already. */
	*--start = 0;
	if (is_negative)
		negate(start, (int) (end - start));
	if (end - start > 1 && (IS_HIGHBIT_SET(start[1]) != 0) == is_negative)
		start++;
	*length = (int) (end - start);
	return (char *) start;
}

/* False if the numeric type is unconstrained.  The server keeps this layout to itself. */
bool
decimal_read_typmod(int32 typmod, int *precision, int *scale)
{
	if (typmod < (int32) VARHDRSZ)
		return false;
	*precision = (typmod - VARHDRSZ) >> 16;
	*scale = (((typmod - VARHDRSZ) & 0x7FF) ^ 0x400) - 0x400;
	return true;
}

int32
decimal_make_typmod(int precision, int scale)
{
	if (precision < 1 || precision > NUMERIC_MAX_PRECISION || scale < 0 || scale > precision)
		return -1;
	return ((precision << 16) | scale) + VARHDRSZ;
}
