/*
 * Exact sums of floats.
 *
 * A finite float is an integer times a power of two, so a long fixed-point number holds any sum of
 * them without rounding: a superaccumulator (Neal, "Fast exact summation using small and large
 * superaccumulators", 2015). The order of the values then does not matter, and one can be taken out
 * again. Only the limbs that the values reach are kept, which is usually three or four.
 *
 * A sum is stored as a bytea, the same on every machine, and equal sums have the same bytes: a byte
 * of flags, the counts of special values if there are any, the place of the first limb, and the
 * limbs of the magnitude.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "fmgr.h"
#include "libpq/pqformat.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "ivm/rules/float_sum.h"
#include "util/compat.h"

#define LIMB_MASK UINT64CONST(0xFFFFFFFF)

/* Carries are passed on after so many additions.  A limb has room for twice as many. */
#define MAX_ADDITIONS (1 << 30)

/* No sum of squares of floats reaches this many limbs on either side of the point. */
#define MAX_PLACE 100

#define IS_NEGATIVE 1
#define HAS_SPECIAL 2

PG_FUNCTION_INFO_V1(dlt_exact_sum_add);
PG_FUNCTION_INFO_V1(dlt_exact_sum_add_square);
PG_FUNCTION_INFO_V1(dlt_exact_sum_add_stored);
PG_FUNCTION_INFO_V1(dlt_exact_sum_combine);
PG_FUNCTION_INFO_V1(dlt_exact_sum_store);
PG_FUNCTION_INFO_V1(dlt_exact_sum_load);
PG_FUNCTION_INFO_V1(dlt_exact_sum_of);

FloatSum *
float_sum_create(MemoryContext context)
{
	return MemoryContextAllocZero(context, sizeof(FloatSum));
}

static void
refuse_sum(void)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("invalid sum of floats"));
}

/* Make sure that the sum has the limbs from one place up to but not including another. */
static void
reach(FloatSum *sum, int first, int end)
{
	int64 *limbs;

	if (sum->count > 0)
	{
		first = Min(first, sum->first);
		end = Max(end, sum->first + sum->count);
	}
	if (end - first == sum->count)
		return;
	limbs = MemoryContextAllocZero(GetMemoryChunkContext(sum), sizeof(int64) * (end - first));
	if (sum->count > 0)
	{
		memcpy(limbs + (sum->first - first), sum->limbs, sizeof(int64) * sum->count);
		pfree(sum->limbs);
	}
	sum->limbs = limbs;
	sum->first = first;
	sum->count = end - first;
}

/* Bring every limb but the last into [0, 2^32).  The last has the sign, and is no larger. */
static void
carry(FloatSum *sum)
{
	const int64 base = (int64) LIMB_MASK + 1;

	for (int i = 0; i < sum->count; i++)
	{
		int64 low = (int64) ((uint64) sum->limbs[i] & LIMB_MASK);

		if (i == sum->count - 1 && sum->limbs[i] > -base && sum->limbs[i] < base)
			break;
		reach(sum, sum->first, sum->first + i + 2);
		sum->limbs[i + 1] += (sum->limbs[i] - low) / base;
		sum->limbs[i] = low;
	}
	sum->additions = 0;
}

/* Add sign * bits * 2^exponent. */
static void
add_bits(FloatSum *sum, uint64 bits, int exponent, int sign)
{
	int shift = (int) ((unsigned) exponent % LIMB_BITS);
	int place = (exponent - shift) / LIMB_BITS;
	uint64 upper = bits >> (LIMB_BITS - shift);
	int64 *limbs;

	if (bits == 0)
		return;
	reach(sum, place, place + 3);
	limbs = sum->limbs + (place - sum->first);
	limbs[0] += sign * (int64) ((bits << shift) & LIMB_MASK);
	limbs[1] += sign * (int64) (upper & LIMB_MASK);
	limbs[2] += sign * (int64) (upper >> LIMB_BITS);
	if (++sum->additions == MAX_ADDITIONS)
		carry(sum);
}

/* Add weight * sign * bits * 2^exponent, by one addition for each bit of the weight. */
static void
add_weighted(FloatSum *sum, uint64 bits, int exponent, int sign, int64 weight)
{
	uint64 rest = weight < 0 ? -(uint64) weight : (uint64) weight;

	for (; rest != 0; rest >>= 1, exponent++)
	{
		if (rest & 1)
			add_bits(sum, bits, exponent, weight < 0 ? -sign : sign);
	}
}

/* Return the integer that gives the finite value's magnitude when multiplied by 2^*exponent. */
static uint64
mantissa_of(double value, int *exponent)
{
	double fraction = frexp(fabs(value), exponent);

	*exponent -= DBL_MANT_DIG;
	return (uint64) (fraction * (double) (UINT64CONST(1) << DBL_MANT_DIG));
}

void
float_sum_add(FloatSum *sum, double value, int64 weight)
{
	if (isnan(value))
		sum->special[SPECIAL_NAN] += weight;
	else if (isinf(value))
		sum->special[value > 0 ? SPECIAL_INFINITY : SPECIAL_MINUS_INFINITY] += weight;
	else if (value == 0 && signbit(value))
		sum->special[SPECIAL_MINUS_ZERO] += weight;
	else
	{
		int exponent;
		uint64 mantissa = mantissa_of(value, &exponent);

		add_weighted(sum, mantissa, exponent, value < 0 ? -1 : 1, weight);
	}
}

/* A value that is not finite is passed over, since the plain sum beside this one counts it. */
void
float_sum_add_square(FloatSum *sum, double value, int64 weight)
{
	int exponent;
	uint64 mantissa;
	uint64 high;
	uint64 low;

	if (!isfinite(value))
		return;
	mantissa = mantissa_of(value, &exponent);
	high = mantissa >> LIMB_BITS;
	low = mantissa & LIMB_MASK;

	/* The square has up to 106 bits, so it is added as three partial products. */
	add_weighted(sum, low * low, 2 * exponent, 1, weight);
	add_weighted(sum, 2 * high * low, (2 * exponent) + LIMB_BITS, 1, weight);
	add_weighted(sum, high * high, 2 * (exponent + LIMB_BITS), 1, weight);
}

/* Add sign * weight * other, whose limbs need not have been carried. */
static void
add_sum(FloatSum *sum, const FloatSum *other, int sign, int64 weight)
{
	for (int i = 0; i < SPECIAL_KINDS; i++)
		sum->special[i] += other->special[i] * weight;
	for (int i = 0; i < other->count; i++)
	{
		int64 limb = other->limbs[i];

		add_weighted(sum, limb < 0 ? -limb : limb, LIMB_BITS * (other->first + i),
					 limb < 0 ? -sign : sign, weight);
	}
}

/* Subtract the square of another sum, which is a magnitude as float_sum_load() gives it. */
void
float_sum_subtract_square(FloatSum *sum, const FloatSum *other)
{
	for (int i = 0; i < other->count; i++)
	{
		for (int j = 0; j < other->count; j++)
			add_bits(sum, (uint64) other->limbs[i] * (uint64) other->limbs[j],
					 LIMB_BITS * ((2 * other->first) + i + j), -1);
	}
}

/* Return the magnitude of a stored sum.  Its last limb is not 0. */
FloatSum *
float_sum_load(Datum stored, bool *is_negative)
{
	bytea *bytes = DatumGetByteaPP(stored);
	StringInfoData in = {.data = VARDATA_ANY(bytes), .len = (int) VARSIZE_ANY_EXHDR(bytes)};
	FloatSum *sum = float_sum_create(CurrentMemoryContext);
	int flags = pq_getmsgbyte(&in);
	int first;
	int count;

	*is_negative = (flags & IS_NEGATIVE) != 0;
	if (flags & HAS_SPECIAL)
	{
		for (int i = 0; i < SPECIAL_KINDS; i++)
			sum->special[i] = pq_getmsgint64(&in);
	}
	first = pq_getmsgbyte(&in) - MAX_PLACE;
	count = (in.len - in.cursor) / (int) sizeof(uint32);
	reach(sum, first, first + count);
	for (int i = 0; i < count; i++)
		sum->limbs[i] = pq_getmsgint(&in, sizeof(uint32));
	if (first + count > MAX_PLACE || (count > 0 && sum->limbs[count - 1] == 0))
		refuse_sum();
	return sum;
}

void
float_sum_add_stored(FloatSum *sum, Datum stored, int64 weight)
{
	bool is_negative;
	FloatSum *other = float_sum_load(stored, &is_negative);

	add_sum(sum, other, is_negative ? -1 : 1, weight);
}

static void
negate(FloatSum *sum)
{
	for (int i = 0; i < sum->count; i++)
		sum->limbs[i] = -sum->limbs[i];
	carry(sum);
}

/* Write a sum in its stored form.  Its limbs are normalized, but it keeps its value. */
Datum
float_sum_store(FloatSum *sum)
{
	StringInfoData out;
	int flags = 0;
	int start = 0;
	int end;

	carry(sum);
	if (sum->count > 0 && sum->limbs[sum->count - 1] < 0)
	{
		flags |= IS_NEGATIVE;
		negate(sum);
	}
	for (int i = 0; i < SPECIAL_KINDS; i++)
		flags |= sum->special[i] != 0 ? HAS_SPECIAL : 0;
	for (end = sum->count; end > 0 && sum->limbs[end - 1] == 0;)
		end--;
	while (start < end && sum->limbs[start] == 0)
		start++;
	if (start < end && (sum->first + start < -MAX_PLACE || sum->first + end > MAX_PLACE))
		refuse_sum();

	pq_begintypsend(&out);
	pq_sendbyte(&out, flags);
	if (flags & HAS_SPECIAL)
	{
		for (int i = 0; i < SPECIAL_KINDS; i++)
			pq_sendint64(&out, sum->special[i]);
	}
	pq_sendbyte(&out, start < end ? sum->first + start + MAX_PLACE : MAX_PLACE);
	for (int i = start; i < end; i++)
		pq_sendint32(&out, (uint32) sum->limbs[i]);
	if (flags & IS_NEGATIVE)
		negate(sum);
	return PointerGetDatum(pq_endtypsend(&out));
}

/* The state of one of the aggregates below, which is null until the first value has come. */
static FloatSum *
state_argument(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot add to an exact sum outside an aggregate"));
	return PG_ARGISNULL(0) ? float_sum_create(context) : (FloatSum *) PG_GETARG_POINTER(0);
}

static Datum
same_state(FunctionCallInfo fcinfo)
{
	fcinfo->isnull = PG_ARGISNULL(0);
	return PG_GETARG_DATUM(0);
}

Datum
dlt_exact_sum_add(PG_FUNCTION_ARGS)
{
	FloatSum *sum;

	if (PG_ARGISNULL(1))
		return same_state(fcinfo);
	sum = state_argument(fcinfo);
	float_sum_add(sum, PG_GETARG_FLOAT8(1), 1);
	PG_RETURN_POINTER(sum);
}

Datum
dlt_exact_sum_add_square(PG_FUNCTION_ARGS)
{
	FloatSum *sum;

	if (PG_ARGISNULL(1))
		return same_state(fcinfo);
	sum = state_argument(fcinfo);
	float_sum_add_square(sum, PG_GETARG_FLOAT8(1), 1);
	PG_RETURN_POINTER(sum);
}

Datum
dlt_exact_sum_add_stored(PG_FUNCTION_ARGS)
{
	FloatSum *sum;

	if (PG_ARGISNULL(1))
		return same_state(fcinfo);
	sum = state_argument(fcinfo);
	float_sum_add_stored(sum, PG_GETARG_DATUM(1), 1);
	PG_RETURN_POINTER(sum);
}

Datum
dlt_exact_sum_combine(PG_FUNCTION_ARGS)
{
	FloatSum *sum;

	if (PG_ARGISNULL(1))
		return same_state(fcinfo);
	sum = state_argument(fcinfo);
	add_sum(sum, (FloatSum *) PG_GETARG_POINTER(1), 1, 1);
	PG_RETURN_POINTER(sum);
}

Datum
dlt_exact_sum_store(PG_FUNCTION_ARGS)
{
	return float_sum_store((FloatSum *) PG_GETARG_POINTER(0));
}

Datum
dlt_exact_sum_load(PG_FUNCTION_ARGS)
{
	FloatSum *sum = float_sum_create(CurrentMemoryContext);

	float_sum_add_stored(sum, PG_GETARG_DATUM(0), 1);
	PG_RETURN_POINTER(sum);
}

/* A numeric as a stored sum.  A whole number is exact: it goes in 32 bits at a time. */
Datum
dlt_exact_sum_of(PG_FUNCTION_ARGS)
{
	FloatSum *sum = float_sum_create(CurrentMemoryContext);
	Datum base = NumericGetDatum(int64_to_numeric(INT64CONST(1) << 32));
	Datum rest = PG_GETARG_DATUM(0);
	double value = DatumGetFloat8(DirectFunctionCall1(numeric_float8, rest));
	int shift = 0;

	while (isfinite(value) && fabs(value) >= ldexp(1, 32))
	{
		Datum low = DirectFunctionCall2(numeric_mod, rest, base);

		float_sum_add(sum, ldexp(DatumGetFloat8(DirectFunctionCall1(numeric_float8, low)), shift),
					  1);
		rest = DirectFunctionCall2(numeric_div_trunc, rest, base);
		value = DatumGetFloat8(DirectFunctionCall1(numeric_float8, rest));
		shift += 32;
	}
	float_sum_add(sum, ldexp(value, shift), 1);
	return float_sum_store(sum);
}
