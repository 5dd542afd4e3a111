/*
 * Numerics that fit in 64 bits.
 *
 * Most numerics fit in 64 bits as a count of their smallest unit.  The server exports no cheap way
 * to get at that, so we read and write its short format, which is fixed because it is on disk: a
 * 16-bit header, and then digits in base 10,000 with no zeros at either end.  A function returns
 * false for what does not fit, and the caller then uses the server's arithmetic.
 */
#include "postgres.h"

#include "common/int.h"
#include "fmgr.h"

#include "ivm/step/decimal.h"
#include "util/compat.h"

#define BASE 10000
#define PLACES_PER_DIGIT 4
#define MAX_SCALE 18
#define MAX_DIGITS 6

/* The fields of the header.  The weight is the power of the base that the first digit has. */
#define FORMAT_MASK 0xC000
#define FORMAT_SHORT 0x8000
#define IS_NEGATIVE 0x2000
#define SCALE_MASK 0x1F80
#define SCALE_SHIFT 7
#define WEIGHT_MASK 0x007F
#define WEIGHT_SIGN 0x0040

static const int64 powers_of_ten[MAX_SCALE + 1] = {
	1,
	10,
	100,
	1000,
	10000,
	100000,
	1000000,
	10000000,
	100000000,
	1000000000,
	INT64CONST(10000000000),
	INT64CONST(100000000000),
	INT64CONST(1000000000000),
	INT64CONST(10000000000000),
	INT64CONST(100000000000000),
	INT64CONST(1000000000000000),
	INT64CONST(10000000000000000),
	INT64CONST(100000000000000000),
	INT64CONST(1000000000000000000),
};

/* Read a 16-bit word by memcpy(), since a value with a one-byte header is not aligned. */
static inline uint16
word_at(const char *data, int index)
{
	uint16 word;

	memcpy(&word, data + (index * sizeof(uint16)), sizeof(uint16));
	return word;
}

static inline bool
shift_left(int64 *units, int places)
{
	return places <= MAX_SCALE && !pg_mul_s64_overflow(*units, powers_of_ten[places], units);
}

/* Drop the zeros that fill up a last digit.  Constant divisors are far cheaper than a variable. */
static inline int
drop_places(int digit, int places)
{
	switch (places)
	{
		case 1:
			return digit / 10;
		case 2:
			return digit / 100;
		default:
			return digit / 1000;
	}
}

/* Read a numeric into 64 bits.  Returns false if it is toasted, special, or too long. */
bool
decimal_from_numeric(Datum numeric, Decimal *result)
{
	const char *value = DatumGetPointer(numeric);
	const char *data;
	uint16 header;
	int count;
	int weight;
	int excess;
	int64 units = 0;

	if (VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value))
		return false;
	data = VARDATA_ANY(value);
	header = word_at(data, 0);
	count = (int) (VARSIZE_ANY_EXHDR(value) / sizeof(uint16)) - 1;
	result->scale = (header & SCALE_MASK) >> SCALE_SHIFT;
	if ((header & FORMAT_MASK) != FORMAT_SHORT || result->scale > MAX_SCALE || count > MAX_DIGITS)
		return false;

	/* The digits have this many more decimal places than the scale. */
	weight = (header & WEIGHT_MASK) - (2 * (header & WEIGHT_SIGN));
	excess = count == 0 ? 0 : ((count - 1 - weight) * PLACES_PER_DIGIT) - result->scale;
	if (excess >= PLACES_PER_DIGIT)
		return false;
	for (int i = 1; i <= count; i++)
	{
		int digit = word_at(data, i);
		int64 base = BASE;

		if (i == count && excess > 0)
		{
			digit = drop_places(digit, excess);
			base = powers_of_ten[PLACES_PER_DIGIT - excess];
		}
		if (pg_mul_s64_overflow(units, base, &units) || pg_add_s64_overflow(units, digit, &units))
			return false;
	}
	if (excess < 0 && !shift_left(&units, -excess))
		return false;
	result->units = (header & IS_NEGATIVE) ? -units : units;
	return true;
}

/* Make a numeric with the very bytes that the server's arithmetic would give it. */
Datum
decimal_to_numeric(Decimal value)
{
	uint64 rest = value.units < 0 ? -(uint64) value.units : (uint64) value.units;
	int odd_places = value.scale % PLACES_PER_DIGIT;
	int weight = -1 - (value.scale / PLACES_PER_DIGIT);
	uint16 digits[MAX_DIGITS]; /* the last comes first */
	int count = 0;
	int first = 0;
	char *result = palloc(VARHDRSZ + (sizeof(uint16) * (MAX_DIGITS + 1)));
	uint16 *words = (uint16 *) (result + VARHDRSZ);

	if (odd_places > 0 && rest > 0)
	{
		uint64 divisor = powers_of_ten[odd_places];

		digits[count++] = rest % divisor * powers_of_ten[PLACES_PER_DIGIT - odd_places];
		rest /= divisor;
	}
	for (; rest > 0; rest /= BASE, weight++)
		digits[count++] = rest % BASE;
	while (first < count && digits[first] == 0)
		first++;

	words[0] = FORMAT_SHORT | (value.scale << SCALE_SHIFT);
	if (value.units != 0)
		words[0] |= (value.units < 0 ? IS_NEGATIVE : 0) | (weight & WEIGHT_MASK);
	for (int i = first; i < count; i++)
		words[count - i] = digits[i];
	SET_VARSIZE(result, VARHDRSZ + (sizeof(uint16) * (count - first + 1)));
	return PointerGetDatum(result);
}

/* Add weight * value.  The sum takes the larger scale.  If it would not fit, it stays as it was. */
bool
decimal_add(Decimal *sum, Decimal value, int64 weight)
{
	int64 units = sum->units;

	if (value.scale > sum->scale && !shift_left(&units, value.scale - sum->scale))
		return false;
	if (value.scale < sum->scale && !shift_left(&value.units, sum->scale - value.scale))
		return false;
	if (pg_mul_s64_overflow(value.units, weight, &value.units) ||
		pg_add_s64_overflow(units, value.units, &units))
		return false;
	*sum = (Decimal){units, Max(sum->scale, value.scale)};
	return true;
}

/*
 * Multiply in place; the scales add up.  If the product would not fit, the value stays as it was.
 */
bool
decimal_multiply(Decimal *value, Decimal factor)
{
	int64 units;

	if (value->scale + factor.scale > MAX_SCALE ||
		pg_mul_s64_overflow(value->units, factor.units, &units))
		return false;
	*value = (Decimal){units, value->scale + factor.scale};
	return true;
}
