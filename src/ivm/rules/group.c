/*
 * Updating the accumulators of one group.
 *
 * Where taking a value back out would not be exact, the group is marked for a rescan instead: a
 * lost minimum or maximum, any float, a NaN or an infinity.  So is any change under an opaque
 * aggregate.  With extremes or floats the rows come netted, so each that goes was really there.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "ivm/rules/group.h"
#include "ivm/rules/scales.h"
#include "util/compat.h"

GroupRules *
group_rules(const Step *step)
{
	GroupRules *rules = palloc(sizeof(GroupRules));

	rules->step = step;
	rules->key_image = row_key_create(step->desc, row_first_columns(step->key_count), MATCH_IMAGE);
	rules->comparisons = palloc0(sizeof(FmgrInfo) * step->desc->natts);
	rules->context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt groups", ALLOCSET_DEFAULT_SIZES);
	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		if (accumulator->kind == ACCUMULATE_EXTREME)
			fmgr_info(get_opcode(accumulator->sort_operator),
					  &rules->comparisons[step->key_count + foreach_current_index(accumulator)]);
	}
	return rules;
}

/* Replace a value of the group by a copy of another, freeing the old one: groups can be huge. */
static void
keep(const GroupRules *rules, int column, Datum *place, bool *is_null, Datum value)
{
	Form_pg_attribute attribute = TupleDescAttr(rules->step->desc, column);
	Datum old = *is_null ? (Datum) 0 : *place;
	MemoryContext previous;

	*is_null = false;
	if (attribute->attbyval || value == old)
	{
		*place = value;
		return;
	}
	previous = MemoryContextSwitchTo(rules->context);
	*place = attribute->attlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value)) :
									   datumCopy(value, false, attribute->attlen);
	MemoryContextSwitchTo(previous);
	if (old != (Datum) 0)
		pfree(DatumGetPointer(old));
}

static void
set_state(const GroupRules *rules, GroupTotals *group, int column, Datum value)
{
	keep(rules, column, &group->state->tts_values[column], &group->state->tts_isnull[column],
		 value);
}

/* Start from the stored state, or else as an empty group with the row's key. */
GroupTotals *
group_begin(const GroupRules *rules, TupleTableSlot *stored, TupleTableSlot *row)
{
	const Step *step = rules->step;
	MemoryContext previous = MemoryContextSwitchTo(rules->context);
	GroupTotals *group = palloc0(sizeof(GroupTotals));
	TupleTableSlot *from = stored ? stored : row;

	group->state = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(step->desc, &TTSOpsVirtual));
	group->best_added = palloc(sizeof(NullableDatum) * step->desc->natts);
	group->best_removed = palloc(sizeof(NullableDatum) * step->desc->natts);
	MemoryContextSwitchTo(previous);

	slot_getallattrs(from);
	for (int i = 0; i < step->desc->natts; i++)
	{
		const Accumulator *accumulator =
			i < step->key_count ? NULL : list_nth(step->accumulators, i - step->key_count);

		group->best_added[i].isnull = group->best_removed[i].isnull = true;
		if (stored != NULL || accumulator == NULL)
		{
			if (!from->tts_isnull[i])
				set_state(rules, group, i, from->tts_values[i]);
		}
		else if (accumulator->kind == ACCUMULATE_SCALES)
			set_state(rules, group, i, PointerGetDatum(construct_empty_array(INT8OID)));
		else if (accumulator->kind == ACCUMULATE_ROWS || accumulator->kind == ACCUMULATE_COUNT ||
				 accumulator->kind == ACCUMULATE_MIXED)
			set_state(rules, group, i, (Datum) 0);
	}
	return group;
}

static bool
can_subtract(Oid type, Datum value)
{
	if (type == NUMERICOID)
		return !numeric_is_nan(DatumGetNumeric(value)) && !numeric_is_inf(DatumGetNumeric(value));
	if (type == INTERVALOID)
		return DatumGetBool(DirectFunctionCall1(interval_finite, value));
	return type != FLOAT4OID && type != FLOAT8OID;
}

/* The value as the sum's type. */
static Datum
widen(Oid type, Datum value)
{
	switch (type)
	{
		case INT2OID:
			return Int64GetDatum(DatumGetInt16(value));
		case INT4OID:
			return Int64GetDatum(DatumGetInt32(value));
		case INT8OID:
			return NumericGetDatum(int64_to_numeric(DatumGetInt64(value)));
		default:
			return value;
	}
}

/* sum + weight * value, where the sum may be null. */
static Datum
add_weighted(Oid type, NullableDatum sum, Datum value, int64 weight)
{
	PGFunction add = type == FLOAT4OID ? float4pl : type == FLOAT8OID ? float8pl : interval_pl;

	if (type == INT8OID || type == MONEYOID)
		return DirectFunctionCall2(int8pl, sum.isnull ? Int64GetDatum(0) : sum.value,
								   DirectFunctionCall2(int8mul, value, Int64GetDatum(weight)));
	if (type == NUMERICOID)
	{
		if (!sum.isnull && weight == -1)
			return DirectFunctionCall2(numeric_sub, sum.value, value);
		if (weight != 1)
			value =
				DirectFunctionCall2(numeric_mul, value, NumericGetDatum(int64_to_numeric(weight)));
		return sum.isnull ? value : DirectFunctionCall2(numeric_add, sum.value, value);
	}

	/* Multiplying would round. */
	if (weight < 0)
		value = DirectFunctionCall1(interval_um, value);
	for (int64 i = 0; i < Max(weight, -weight); i++)
	{
		CHECK_FOR_INTERRUPTS();
		sum.value = sum.isnull ? value : DirectFunctionCall2(add, sum.value, value);
		sum.isnull = false;
	}
	return sum.value;
}

static bool
wins(const GroupRules *rules, int column, Datum a, Datum b)
{
	return DatumGetBool(FunctionCall2Coll(
		&rules->comparisons[column], TupleDescAttr(rules->step->desc, column)->attcollation, a, b));
}

static void
add_value(const GroupRules *rules, GroupTotals *group, const Accumulator *accumulator, int column,
		  TupleTableSlot *row, int64 weight)
{
	Datum *state = &group->state->tts_values[column];
	Datum value = row->tts_values[accumulator->input];
	Oid type = TupleDescAttr(row->tts_tupleDescriptor, accumulator->input)->atttypid;
	NullableDatum *best = weight > 0 ? &group->best_added[column] : &group->best_removed[column];

	if (accumulator->kind == ACCUMULATE_COUNT)
		*state = Int64GetDatum(DatumGetInt64(*state) + weight);
	else if (accumulator->kind == ACCUMULATE_SCALES)
		set_state(rules, group, column,
				  PointerGetDatum(
					  scales_add(DatumGetArrayTypeP(*state), DatumGetNumeric(value), weight)));
	else if (accumulator->kind == ACCUMULATE_EXTREME)
	{
		if (best->isnull || wins(rules, column, value, best->value))
			keep(rules, column, &best->value, &best->isnull, value);
	}
	else if (weight < 0 && !can_subtract(type, value))
		group->needs_rescan = true;
	else
		set_state(rules, group, column,
				  add_weighted(accumulator->type,
							   (NullableDatum){*state, group->state->tts_isnull[column]},
							   widen(type, value), weight));
}

/* Call in a short-lived memory context. */
void
group_add(const GroupRules *rules, GroupTotals *group, TupleTableSlot *row, int64 weight)
{
	slot_getallattrs(row);
	group->has_removals |= weight < 0;
	foreach_ptr(Accumulator, accumulator, rules->step->accumulators)
	{
		int column = rules->step->key_count + foreach_current_index(accumulator);
		Datum *state = &group->state->tts_values[column];

		if (accumulator->kind == ACCUMULATE_ROWS)
			*state = Int64GetDatum(DatumGetInt64(*state) + weight);
		else if (accumulator->kind == ACCUMULATE_MIXED)
			*state = BoolGetDatum(DatumGetBool(*state) ||
								  !row_key_equal(rules->key_image, group->state, row));
		else if (accumulator->kind == ACCUMULATE_OPAQUE)
			group->needs_rescan = true;
		else if (!row->tts_isnull[accumulator->input])
			add_value(rules, group, accumulator, column, row, weight);
	}
}

static void
finish_extreme(const GroupRules *rules, GroupTotals *group, int column)
{
	NullableDatum added = group->best_added[column];
	NullableDatum removed = group->best_removed[column];
	Datum current = group->state->tts_values[column];
	bool is_null = group->state->tts_isnull[column];
	bool is_lost = !is_null && !removed.isnull && !wins(rules, column, current, removed.value);

	if (!added.isnull && (is_null || (is_lost ? !wins(rules, column, current, added.value) :
												wins(rules, column, added.value, current))))
		set_state(rules, group, column, added.value);
	else
		group->has_lost_extreme |= is_lost;
}

/* Settle the group's state, and return how many rows it now has. */
int64
group_finish(const GroupRules *rules, GroupTotals *group)
{
	Datum *values = group->state->tts_values;

	foreach_ptr(Accumulator, accumulator, rules->step->accumulators)
	{
		int column = rules->step->key_count + foreach_current_index(accumulator);

		if (accumulator->kind == ACCUMULATE_MIXED)
			group->needs_rescan |= DatumGetBool(values[column]) && group->has_removals;
		if (accumulator->kind != ACCUMULATE_SUM && accumulator->kind != ACCUMULATE_EXTREME)
			continue;

		if (DatumGetInt64(values[accumulator->count]) == 0)
			group->state->tts_isnull[column] = true;
		else if (accumulator->kind == ACCUMULATE_EXTREME)
			finish_extreme(rules, group, column);
		else if (accumulator->scales >= 0 && group->has_removals &&
				 !group->state->tts_isnull[column])
			set_state(rules, group, column,
					  DirectFunctionCall2(numeric_round, values[column],
										  Int32GetDatum(scales_largest(
											  DatumGetArrayTypeP(values[accumulator->scales])))));
	}
	return DatumGetInt64(values[rules->step->key_count]);
}

/* From a row that has the step's extremes and nothing else. */
void
group_set_extremes(const GroupRules *rules, GroupTotals *group, TupleTableSlot *extremes)
{
	int next = 0;

	slot_getallattrs(extremes);
	foreach_ptr(Accumulator, accumulator, rules->step->accumulators)
	{
		if (accumulator->kind == ACCUMULATE_EXTREME && !extremes->tts_isnull[next++])
			set_state(rules, group, rules->step->key_count + foreach_current_index(accumulator),
					  extremes->tts_values[next - 1]);
	}
	group->has_lost_extreme = false;
}
