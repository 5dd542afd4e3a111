/*
 * Counting numeric values by scale.
 *
 * A sum shows as many decimals as the value that has most, so 1 + 0.001 - 0.001 would show as
 * 1.000 where the query shows 1.  A tally is an array of pairs of a scale and a count, in order
 * of scale and with no count of 0.  NaN and the infinities are not counted.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/fmgrprotos.h"

#include "ivm/rules/scales.h"
#include "ivm/step/decimal.h"
#include "util/compat.h"

typedef struct ScaleCount
{
	int64 scale;
	int64 count;
} ScaleCount;

PG_FUNCTION_INFO_V1(dlt_scale_tally_add);
PG_FUNCTION_INFO_V1(dlt_scale_tally_combine);

static int
pair_count(ArrayType *tally)
{
	if (ARR_NDIM(tally) > 1 || ARR_HASNULL(tally))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("invalid tally of scales"));
	return ARR_NDIM(tally) == 0 ? 0 : ARR_DIMS(tally)[0] / 2;
}

/* Add to the count of one scale.  The tally is changed in place if its size stays the same. */
static ArrayType *
add_count(ArrayType *tally, ScaleCount addition)
{
	ScaleCount *pairs = (ScaleCount *) ARR_DATA_PTR(tally);
	int count = pair_count(tally);
	int position = 0;
	int length = 0;
	Datum *values;

	while (position < count && pairs[position].scale < addition.scale)
		position++;
	if (position < count && pairs[position].scale == addition.scale)
	{
		pairs[position].count += addition.count;
		if (pairs[position].count != 0)
			return tally;
		addition.count = 0;
	}

	values = palloc(sizeof(Datum) * 2 * (count + 1));
	for (int i = 0; i <= count; i++)
	{
		ScaleCount pair = addition;

		if (i < position)
			pair = pairs[i];
		else if (i > position)
			pair = pairs[i - 1];
		if (pair.count == 0)
			continue;
		values[length++] = Int64GetDatum(pair.scale);
		values[length++] = Int64GetDatum(pair.count);
	}
	return construct_array(values, length, INT8OID, sizeof(int64), true, TYPALIGN_DOUBLE);
}

ArrayType *
scales_add(ArrayType *tally, Datum value, int64 weight)
{
	Decimal decimal;
	Numeric number;

	if (decimal_from_numeric(value, &decimal))
		return add_count(tally, (ScaleCount){decimal.scale, weight});
	number = DatumGetNumeric(value);
	if (numeric_is_nan(number) || numeric_is_inf(number))
		return tally;
	value = DirectFunctionCall1(numeric_scale, NumericGetDatum(number));
	return add_count(tally, (ScaleCount){DatumGetInt32(value), weight});
}

ArrayType *
scales_merge(ArrayType *tally, ArrayType *other, int64 weight)
{
	for (int i = 0; i < pair_count(other); i++)
	{
		ScaleCount pair = ((ScaleCount *) ARR_DATA_PTR(other))[i];

		tally = add_count(tally, (ScaleCount){pair.scale, pair.count * weight});
	}
	return tally;
}

/* Drop the decimals of a sum that none of its values has. */
Datum
scales_round(Datum sum, ArrayType *tally)
{
	int count = pair_count(tally);
	int64 largest = count == 0 ? 0 : ((ScaleCount *) ARR_DATA_PTR(tally))[count - 1].scale;

	return DirectFunctionCall2(numeric_round, sum, Int32GetDatum((int32) largest));
}

/* Return the tally to add to.  Only an aggregate's own state may be changed in place. */
static ArrayType *
state_argument(FunctionCallInfo fcinfo)
{
	return AggCheckCallContext(fcinfo, NULL) ? PG_GETARG_ARRAYTYPE_P(0) :
											   PG_GETARG_ARRAYTYPE_P_COPY(0);
}

Datum
dlt_scale_tally_add(PG_FUNCTION_ARGS)
{
	PG_RETURN_ARRAYTYPE_P(scales_add(state_argument(fcinfo), PG_GETARG_DATUM(1), 1));
}

Datum
dlt_scale_tally_combine(PG_FUNCTION_ARGS)
{
	PG_RETURN_ARRAYTYPE_P(scales_merge(state_argument(fcinfo), PG_GETARG_ARRAYTYPE_P(1), 1));
}
