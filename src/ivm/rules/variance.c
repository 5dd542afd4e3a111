/*
 * Variances and standard deviations from exact sums.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

PG_FUNCTION_INFO_V1(dlt_variance);

/* As many digits as round() takes on every server version. */
#define MAX_SCALE 2000

static Datum
integer(int64 value)
{
	return NumericGetDatum(int64_to_numeric(value));
}

static int
digits(Datum value)
{
	return (int) strlen(DatumGetCString(DirectFunctionCall1(numeric_out, value)));
}

/*
 * The server takes the root to the variance's own scale, which sqrt() may exceed.  With as many
 * more digits as the variance has, rounding twice gives what rounding once would.
 */
static Datum
root_of(Datum variance)
{
	Datum scale = DirectFunctionCall1(numeric_scale, variance);
	int more = Min(DatumGetInt32(scale) + digits(variance) + 2, MAX_SCALE);
	Datum padded = DirectFunctionCall2(numeric_round, variance, Int32GetDatum(more));

	return DirectFunctionCall2(numeric_round, DirectFunctionCall1(numeric_sqrt, padded), scale);
}

/* (count, sum, sum of squares, is it of a sample?, is it the standard deviation?) */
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
	if (numeric_is_nan(DatumGetNumeric(spread)) || numeric_is_inf(DatumGetNumeric(spread)))
		return DirectFunctionCall2(numeric_sub, spread, spread);
	if (DatumGetBool(DirectFunctionCall2(numeric_le, spread, integer(0))))
		return integer(0);
	variance = DirectFunctionCall2(
		numeric_div, spread, DirectFunctionCall2(numeric_mul, integer(count), integer(freedom)));
	return PG_GETARG_BOOL(4) ? root_of(variance) : variance;
}
