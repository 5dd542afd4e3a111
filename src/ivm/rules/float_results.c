/*
 * Sums, averages and variances of floats, from exact sums.
 *
 * A sum is rounded once, to the nearest float and at a tie to the even one.  The server's own
 * aggregates round after each value, so their last digits depend on the order of the rows.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "fmgr.h"
#include "port/pg_bitutils.h"
#include "utils/float.h"

#include "ivm/rules/float_sum.h"

PG_FUNCTION_INFO_V1(dlt_float_sum);
PG_FUNCTION_INFO_V1(dlt_real_sum);
PG_FUNCTION_INFO_V1(dlt_float_average);
PG_FUNCTION_INFO_V1(dlt_float_variance);

/* The bit of a magnitude that is worth 2^exponent. */
static int
bit_at(const FloatSum *sum, int exponent)
{
	int offset = exponent - (LIMB_BITS * sum->first);

	return offset < 0 ? 0 : (int) (sum->limbs[offset / LIMB_BITS] >> (offset % LIMB_BITS)) & 1;
}

/* Round a magnitude to so many bits.  Return an integer that is to be multiplied by 2^*exponent. */
static double
round_to_bits(const FloatSum *sum, int bits, int *exponent)
{
	uint64 mantissa = 0;
	int highest;
	int lowest;

	*exponent = 0;
	if (sum->count == 0)
		return 0;
	highest = (LIMB_BITS * (sum->first + sum->count - 1)) +
			  pg_leftmost_one_pos64(sum->limbs[sum->count - 1]);
	*exponent = highest - bits + 1;
	for (int i = highest; i >= *exponent; i--)
		mantissa = (2 * mantissa) + bit_at(sum, i);

	for (lowest = LIMB_BITS * sum->first; !bit_at(sum, lowest);)
		lowest++;

	/* Round up if the rest is more than a half, or just a half and the mantissa is odd. */
	if (bit_at(sum, *exponent - 1) && (lowest < *exponent - 1 || mantissa % 2 == 1))
		mantissa++;
	return (double) mantissa;
}

/*
 * Round the exact sum of count values to a float with so many bits.  A subnormal result is not
 * rounded twice, since each of the values is a multiple of the smallest float.
 */
static double
rounded_sum(Datum stored, int64 count, int bits, double largest)
{
	bool is_negative;
	FloatSum *sum = float_sum_load(stored, &is_negative);
	int exponent;
	double result;

	if (sum->special[SPECIAL_NAN] > 0 ||
		(sum->special[SPECIAL_INFINITY] > 0 && sum->special[SPECIAL_MINUS_INFINITY] > 0))
		return get_float8_nan();
	if (sum->special[SPECIAL_INFINITY] > 0)
		return get_float8_infinity();
	if (sum->special[SPECIAL_MINUS_INFINITY] > 0)
		return -get_float8_infinity();
	if (sum->special[SPECIAL_MINUS_ZERO] == count)
		return -0.0;

	result = round_to_bits(sum, bits, &exponent);
	result = ldexp(result, exponent);
	if (result > largest)
		float_overflow_error();
	return is_negative ? -result : result;
}

/*
 * Arguments: the count of the values, and their exact sum.  The next two functions take the same.
 */
Datum
dlt_float_sum(PG_FUNCTION_ARGS)
{
	PG_RETURN_FLOAT8(rounded_sum(PG_GETARG_DATUM(1), PG_GETARG_INT64(0), DBL_MANT_DIG, DBL_MAX));
}

Datum
dlt_real_sum(PG_FUNCTION_ARGS)
{
	PG_RETURN_FLOAT4(
		(float4) rounded_sum(PG_GETARG_DATUM(1), PG_GETARG_INT64(0), FLT_MANT_DIG, FLT_MAX));
}

/* The server's average starts from 0, and so never has a sum of minus zero. */
Datum
dlt_float_average(PG_FUNCTION_ARGS)
{
	int64 count = PG_GETARG_INT64(0);
	double sum = rounded_sum(PG_GETARG_DATUM(1), count, DBL_MANT_DIG, DBL_MAX);

	if (count <= 0)
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(sum == 0 ? 0 : sum / (double) count);
}

/* count * squares - sum * sum, which is never below 0. */
static FloatSum *
spread_of(int64 count, const FloatSum *sum, Datum squares)
{
	FloatSum *spread = float_sum_create(CurrentMemoryContext);
	bool is_negative;

	float_sum_add_stored(spread, squares, count);
	float_sum_subtract_square(spread, sum);
	return float_sum_load(float_sum_store(spread), &is_negative);
}

/*
 * Arguments: the count, the exact sum, the exact sum of squares, whether it is of a sample, and
 * whether to give the standard deviation.
 */
Datum
dlt_float_variance(PG_FUNCTION_ARGS)
{
	int64 count = PG_GETARG_INT64(0);
	int64 freedom = PG_GETARG_BOOL(3) && count > 0 ? count - 1 : count;
	bool is_negative;
	FloatSum *sum = float_sum_load(PG_GETARG_DATUM(1), &is_negative);
	int exponent;
	double variance;

	if (freedom <= 0)
		PG_RETURN_NULL();
	if (sum->special[SPECIAL_NAN] > 0 || sum->special[SPECIAL_INFINITY] > 0 ||
		sum->special[SPECIAL_MINUS_INFINITY] > 0)
		PG_RETURN_FLOAT8(get_float8_nan());

	variance = round_to_bits(spread_of(count, sum, PG_GETARG_DATUM(2)), DBL_MANT_DIG, &exponent);
	variance = ldexp(variance / ((double) count * (double) freedom), exponent);
	if (isinf(variance))
		float_overflow_error();
	PG_RETURN_FLOAT8(PG_GETARG_BOOL(4) ? sqrt(variance) : variance);
}
