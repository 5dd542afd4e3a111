/*
 * Variances and standard deviations from exact sums.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

PG_FUNCTION_INFO_V1(dlt_variance);

/* A product is rounded to this many decimal places, whereas the server's aggregates keep all. */
#define MAX_PRODUCT_SCALE 16383

static Datum
integer(int64 value)
{
	return NumericGetDatum(int64_to_numeric(value));
}

static int32
scale_of(Datum value)
{
	return DatumGetInt32(DirectFunctionCall1(numeric_scale, value));
}

/* The digit in that decimal place, and nothing else. */
static Datum
digit_at(int digit, int32 place)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(psprintf("%de-%d", digit, place)),
							   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
}

/*
 * The server takes the root to the variance's own scale, which sqrt() may exceed.  Rounding twice
 * gives one unit too much if the true root is just below the halfway mark, so test for that.
 */
static Datum
root_of(Datum variance)
{
	int32 scale = scale_of(variance);
	Datum root = DirectFunctionCall2(numeric_round, DirectFunctionCall1(numeric_sqrt, variance),
									 Int32GetDatum(scale));
	Datum halfway = DirectFunctionCall2(numeric_sub, root, digit_at(5, scale + 1));

	if (DatumGetBool(DirectFunctionCall2(numeric_gt, halfway, integer(0))) &&
		DatumGetBool(DirectFunctionCall2(
			numeric_gt, DirectFunctionCall2(numeric_mul, halfway, halfway), variance)))
		return DirectFunctionCall2(numeric_sub, root, digit_at(1, scale));
	return root;
}

/*
 * Arguments: the count, the sum, the sum of squares, whether it is of a sample, and whether to give
 * the standard deviation.
 */
Datum
dlt_variance(PG_FUNCTION_ARGS)
{
	int64 count = PG_GETARG_INT64(0);
	Datum sum = PG_GETARG_DATUM(1);
	int64 freedom = PG_GETARG_BOOL(3) && count > 0 ? count - 1 : count;
	Datum spread;
	Datum variance;

	if (freedom <= 0)
		PG_RETURN_NULL();
	spread = DirectFunctionCall2(
		numeric_sub, DirectFunctionCall2(numeric_mul, integer(count), PG_GETARG_DATUM(2)),
		DirectFunctionCall2(numeric_mul, sum, sum));

	/* The result is then NaN, which is what either gives when subtracted from itself. */
	if (numeric_is_nan(DatumGetNumeric(spread)) || numeric_is_inf(DatumGetNumeric(spread)))
		return DirectFunctionCall2(numeric_sub, spread, spread);

	/* The refresh catches this error, and takes the view's rows from the plain query. */
	if (2 * scale_of(sum) > MAX_PRODUCT_SCALE)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("the values have too many decimal places for an exact sum of squares"));
	if (DatumGetBool(DirectFunctionCall2(numeric_le, spread, integer(0))))
		return integer(0);
	variance = DirectFunctionCall2(
		numeric_div, spread, DirectFunctionCall2(numeric_mul, integer(count), integer(freedom)));
	return PG_GETARG_BOOL(4) ? root_of(variance) : variance;
}
