/*
 * Updating one accumulator of one group.
 *
 * A cell first collects what the rows of a delta add and take away.  The stored value is merged in
 * at the end, by the same function that takes the values of a finer grouping's accumulator.  Call
 * in a short-lived memory context.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/datum.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "ivm/rules/cell.h"
#include "ivm/rules/float_sum.h"
#include "ivm/rules/scales.h"
#include "util/compat.h"

Datum
cell_copy(Datum value, bool is_by_value, int length, MemoryContext context)
{
	MemoryContext previous;

	if (is_by_value)
		return value;
	previous = MemoryContextSwitchTo(context);
	if (length == -1)
		value = PointerGetDatum(PG_DETOAST_DATUM_COPY(value));
	else
		value = datumCopy(value, false, length);
	MemoryContextSwitchTo(previous);
	return value;
}

/* Replace a value of the cell by a copy of another, freeing the old one: groups can be huge. */
static void
replace_value(const CellRule *rule, Datum *place, bool *is_set, Datum value)
{
	Datum old = *place;

	if (*is_set && value == old)
		return;
	*place = cell_copy(value, rule->is_by_value, rule->length, rule->context);
	if (*is_set && !rule->is_by_value)
		pfree(DatumGetPointer(old));
	*is_set = true;
}

static bool
add_int8(const CellRule *rule, Cell *cell, Datum value, int64 weight)
{
	int64 product;

	if (pg_mul_s64_overflow(DatumGetInt64(value), weight, &product) ||
		pg_add_s64_overflow(cell->small.units, product, &cell->small.units))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE), errmsg("bigint out of range"));
	return true;
}

static bool
add_int4(const CellRule *rule, Cell *cell, Datum value, int64 weight)
{
	return add_int8(rule, cell, Int64GetDatum(DatumGetInt32(value)), weight);
}

static bool
add_int2(const CellRule *rule, Cell *cell, Datum value, int64 weight)
{
	return add_int8(rule, cell, Int64GetDatum(DatumGetInt16(value)), weight);
}

static bool
add_long_numeric(const CellRule *rule, Cell *cell, Datum value, int64 weight)
{
	Numeric number = DatumGetNumeric(value);

	if (weight < 0 && (numeric_is_nan(number) || numeric_is_inf(number)))
		return false;
	value = NumericGetDatum(number);
	if (weight != 1)
		value = DirectFunctionCall2(numeric_mul, value, NumericGetDatum(int64_to_numeric(weight)));
	if (cell->has_value)
		value = DirectFunctionCall2(numeric_add, cell->value, value);
	replace_value(rule, &cell->value, &cell->has_value, value);
	return true;
}

/*
 * Add to the 64-bit part of a sum.  When that is full, it moves to the numeric part and starts
 * again.
 */
static bool
add_decimal(const CellRule *rule, Cell *cell, Decimal value, int64 weight)
{
	if (decimal_add(&cell->small, value, weight))
		return true;
	(void) add_long_numeric(rule, cell, decimal_to_numeric(cell->small), 1);
	cell->small = (Decimal){0};
	return decimal_add(&cell->small, value, weight) ||
		   add_long_numeric(rule, cell, decimal_to_numeric(value), weight);
}

static bool
add_numeric(const CellRule *rule, Cell *cell, Datum value, int64 weight)
{
	Decimal decimal;

	if (decimal_from_numeric(value, &decimal))
		return add_decimal(rule, cell, decimal, weight);
	return add_long_numeric(rule, cell, value, weight);
}

static bool
add_int8_to_numeric(const CellRule *rule, Cell *cell, Datum value, int64 weight)
{
	return add_decimal(rule, cell, (Decimal){DatumGetInt64(value), 0}, weight);
}

static bool
add_interval(const CellRule *rule, Cell *cell, Datum value, int64 weight)
{
	if (weight < 0 && !DatumGetBool(DirectFunctionCall1(interval_finite, value)))
		return false;
	if (weight < 0)
		value = DirectFunctionCall1(interval_um, value);

	/* Multiplying would round, so the value is doubled for each bit of the weight. */
	for (int64 rest = Max(weight, -weight); rest > 0; rest /= 2)
	{
		if (rest % 2 == 1)
			replace_value(rule, &cell->value, &cell->has_value,
						  cell->has_value ? DirectFunctionCall2(interval_pl, cell->value, value) :
											value);
		if (rest > 1)
			value = DirectFunctionCall2(interval_pl, value, value);
	}
	return true;
}

static ArrayType *
tally_of(const Cell *cell)
{
	return cell->has_value ? DatumGetArrayTypeP(cell->value) : construct_empty_array(INT8OID);
}

static bool
add_scale(const CellRule *rule, Cell *cell, Datum value, int64 weight)
{
	replace_value(rule, &cell->value, &cell->has_value,
				  PointerGetDatum(scales_add(tally_of(cell), value, weight)));
	return true;
}

static bool
merge_scales(const CellRule *rule, Cell *cell, Datum value, int64 weight)
{
	replace_value(rule, &cell->value, &cell->has_value,
				  PointerGetDatum(scales_merge(tally_of(cell), DatumGetArrayTypeP(value), weight)));
	return true;
}

static FloatSum *
float_sum_of(const CellRule *rule, Cell *cell)
{
	if (!cell->has_value)
		cell->value = PointerGetDatum(float_sum_create(rule->context));
	cell->has_value = true;
	return (FloatSum *) DatumGetPointer(cell->value);
}

static bool
add_float(const CellRule *rule, Cell *cell, Datum value, int64 weight)
{
	float_sum_add(float_sum_of(rule, cell), DatumGetFloat8(value), weight);
	return true;
}

static bool
add_float_square(const CellRule *rule, Cell *cell, Datum value, int64 weight)
{
	float_sum_add_square(float_sum_of(rule, cell), DatumGetFloat8(value), weight);
	return true;
}

static bool
merge_floats(const CellRule *rule, Cell *cell, Datum value, int64 weight)
{
	float_sum_add_stored(float_sum_of(rule, cell), value, weight);
	return true;
}

static bool
wins(const CellRule *rule, Datum a, Datum b)
{
	return DatumGetBool(FunctionCall2Coll(unconstify(FmgrInfo *, &rule->comparison),
										  rule->accumulator->collation, a, b));
}

/* For a minimum or maximum: note the best value that was added, and the best that was removed. */
static bool
add_candidate(const CellRule *rule, Cell *cell, Datum value, int64 weight)
{
	Datum *best = weight > 0 ? &cell->value : &cell->removed;
	bool *is_set = weight > 0 ? &cell->has_value : &cell->has_removed;

	if (!*is_set || wins(rule, value, *best))
		replace_value(rule, best, is_set, value);
	return true;
}

static CellAdder
sum_adder(Oid value_type, Oid sum_type)
{
	switch (getBaseType(value_type))
	{
		case INT2OID:
			return add_int2;
		case INT4OID:
			return add_int4;
		case NUMERICOID:
			return add_numeric;
		case INTERVALOID:
			return add_interval;
		default:
			return sum_type == NUMERICOID ? add_int8_to_numeric : add_int8;
	}
}

void
cell_rule_init(CellRule *rule, const Accumulator *accumulator, TupleDesc input,
			   MemoryContext context)
{
	*rule = (CellRule){.accumulator = accumulator, .input = accumulator->input, .context = context};
	get_typlenbyval(accumulator->type, &rule->length, &rule->is_by_value);
	switch (accumulator->kind)
	{
		case ACCUMULATE_ROWS:
		case ACCUMULATE_COUNT:
			rule->merge = add_int8;
			break;
		case ACCUMULATE_SUM:
			rule->add = sum_adder(TupleDescAttr(input, rule->input)->atttypid, accumulator->type);
			rule->merge = sum_adder(accumulator->type, accumulator->type);
			break;
		case ACCUMULATE_SCALES:
			rule->add = add_scale;
			rule->merge = merge_scales;
			break;
		case ACCUMULATE_FLOATS:
			rule->add = add_float;
			rule->merge = merge_floats;
			break;
		case ACCUMULATE_SQUARES:
			rule->add = add_float_square;
			rule->merge = merge_floats;
			break;
		case ACCUMULATE_EXTREME:
			fmgr_info(get_opcode(accumulator->sort_operator), &rule->comparison);
			rule->add = rule->merge = add_candidate;
			break;
		case ACCUMULATE_MIXED:
		case ACCUMULATE_OPAQUE:
			break;
	}
	if (accumulator->merges)
		rule->add = rule->merge;
}

/* Get the value of a count, a tally or a sum.  Returns false for a sum that has had no value. */
bool
cell_total(const CellRule *rule, const Cell *cell, Datum *total)
{
	switch (rule->accumulator->type)
	{
		case NUMERICOID:
			*total = decimal_to_numeric(cell->small);
			if (cell->has_value)
				*total = DirectFunctionCall2(numeric_add, cell->value, *total);
			return true;
		case INT8ARRAYOID:
			*total = PointerGetDatum(tally_of(cell));
			return true;
		case INTERVALOID:
			*total = cell->value;
			return cell->has_value;
		case BYTEAOID:
			if (cell->has_value)
				*total = float_sum_store((FloatSum *) DatumGetPointer(cell->value));
			return cell->has_value;
		default:
			*total = Int64GetDatum(cell->small.units);
			return true;
	}
}

/*
 * Apply a cell to the stored minimum or maximum.  Returns false if that was removed and nothing as
 * good was added, in which case only the group's rows can tell the new one.
 */
bool
cell_update_extreme(const CellRule *rule, const Cell *cell, Datum *extreme, bool *is_null)
{
	bool is_removed = !*is_null && cell->has_removed && !wins(rule, *extreme, cell->removed);

	if (!cell->has_value)
		return !is_removed;
	if (is_removed && wins(rule, *extreme, cell->value))
		return false;
	if (*is_null || is_removed || wins(rule, cell->value, *extreme))
		*extreme = cell->value;
	*is_null = false;
	return true;
}
