/*
 * Updating the accumulators of one group.
 *
 * Where taking a value back out would not be exact, the group is marked for a rescan instead: a
 * lost minimum or maximum, a numeric NaN or an infinity.  So is any change under an opaque
 * aggregate.  With extremes the rows come netted, so each that goes was really there.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"

#include "ivm/rules/group.h"
#include "ivm/rules/scales.h"
#include "ivm/step/packing.h"
#include "util/compat.h"

GroupRules *
group_rules(const Step *step)
{
	const Step *input = linitial(step->inputs);
	GroupRules *rules = palloc0(sizeof(GroupRules));
	int width = step->key_count + list_length(step->accumulators);

	rules->step = step;
	rules->key_image = row_key_create(step->desc, row_first_columns(step->key_count), MATCH_IMAGE);
	rules->context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt groups", ALLOCSET_DEFAULT_MINSIZE,
							  ALLOCSET_DEFAULT_INITSIZE, 256 * (Size) 1024);
	rules->cells = palloc(sizeof(CellRule) * list_length(step->accumulators));
	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		cell_rule_init(&rules->cells[rules->cell_count++], accumulator, input->desc,
					   rules->context);
		rules->may_mix |= accumulator->kind == ACCUMULATE_MIXED;
		rules->has_opaque |= accumulator->kind == ACCUMULATE_OPAQUE;
	}
	rules->values = palloc0(sizeof(Datum) * width);
	rules->nulls = palloc(sizeof(bool) * width);
	rules->state = MakeSingleTupleTableSlot(step->desc, &TTSOpsVirtual);
	return rules;
}

/* A group with the row's key, to which nothing has happened yet. */
GroupChange *
group_begin(const GroupRules *rules, TupleTableSlot *row)
{
	int key_count = rules->step->key_count;
	Size size = offsetof(GroupChange, cells) + (sizeof(Cell) * rules->cell_count);
	GroupChange *group =
		MemoryContextAllocZero(rules->context, size + ((sizeof(Datum) + sizeof(bool)) * key_count));

	group->key = (Datum *) ((char *) group + size);
	group->key_nulls = (bool *) (group->key + key_count);
	group->needs_rescan = rules->has_opaque;
	for (int i = 0; i < key_count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(rules->step->desc, i);

		group->key_nulls[i] = row->tts_isnull[i];
		if (!row->tts_isnull[i])
			group->key[i] =
				cell_copy(row->tts_values[i], column->attbyval, column->attlen, rules->context);
	}
	return group;
}

static void
note_key_image(const GroupRules *rules, GroupChange *group, const Datum *key, const bool *nulls)
{
	if (rules->may_mix && !group->is_mixed)
		group->is_mixed =
			!row_key_equal_values(rules->key_image, group->key, group->key_nulls, key, nulls);
}

/*
 * Add a weighted row, whose columns have been fetched, to a group.  Call in a short-lived context.
 */
void
group_add(const GroupRules *rules, GroupChange *group, TupleTableSlot *row, int64 weight)
{
	group->has_removals |= weight < 0;
	note_key_image(rules, group, row->tts_values, row->tts_isnull);
	for (int i = 0; i < rules->cell_count; i++)
	{
		const CellRule *rule = &rules->cells[i];

		if (rule->input >= 0 && row->tts_isnull[rule->input])
			continue;
		if (rule->add == NULL)
			group->cells[i].small.units += weight;
		else if (!rule->add(rule, &group->cells[i], row->tts_values[rule->input], weight))
			group->needs_rescan = true;
	}
}

/* A row to look the group up by.  Only its key is set. */
TupleTableSlot *
group_key(const GroupRules *rules, const GroupChange *group)
{
	TupleTableSlot *row = ExecClearTuple(rules->state);

	memcpy(row->tts_values, group->key, sizeof(Datum) * rules->step->key_count);
	memcpy(row->tts_isnull, group->key_nulls, sizeof(bool) * rules->step->key_count);
	return ExecStoreVirtualTuple(row);
}

/* Does the accumulator have no values, and so is null?  Its count comes before it. */
static bool
is_empty(const GroupRules *rules, const Accumulator *accumulator)
{
	return accumulator->count > 0 && DatumGetInt64(rules->values[accumulator->count]) <= 0;
}

/* Turn the stored value of one accumulator, which is null for a new group, into its new value. */
static void
finish_cell(const GroupRules *rules, GroupChange *group, int index)
{
	const CellRule *rule = &rules->cells[index];
	const Accumulator *accumulator = rule->accumulator;
	Cell *cell = &group->cells[index];
	Datum *value = &rules->values[rules->step->key_count + index];
	bool *is_null = &rules->nulls[rules->step->key_count + index];

	if (accumulator->kind == ACCUMULATE_MIXED)
	{
		group->is_mixed |= !*is_null && DatumGetBool(*value);

		/* The spelling of the key that the group shows may be one that has just gone. */
		group->needs_rescan |= group->is_mixed && group->has_removals;
		*value = BoolGetDatum(group->is_mixed);
		*is_null = false;
	}
	else if (accumulator->kind == ACCUMULATE_OPAQUE || is_empty(rules, accumulator))
		*is_null = true;
	else if (accumulator->kind == ACCUMULATE_EXTREME)
		group->has_lost_extreme |= !cell_update_extreme(rule, cell, value, is_null);
	else
	{
		if (!*is_null)
			(void) rule->merge(rule, cell, *value, 1);
		*is_null = !cell_total(rule, cell, value);

		/* The value with the most decimals may have gone. */
		if (accumulator->scales > 0 && group->has_removals)
			*value = scales_round(*value, DatumGetArrayTypeP(rules->values[accumulator->scales]));
	}
}

/*
 * Apply the group's changes to its stored row, which is NULL for a new group.  The result
 * may point into the stored row and the current memory context.  Returns how many
 * rows the group now has.
 */
int64
group_finish(const GroupRules *rules, GroupChange *group, TupleTableSlot *stored)
{
	int key_count = rules->step->key_count;

	if (stored != NULL)
	{
		packing_read(rules->step, stored, rules->values, rules->nulls);
		note_key_image(rules, group, rules->values, rules->nulls);
	}
	else
	{
		memcpy(rules->values, group->key, sizeof(Datum) * key_count);
		memcpy(rules->nulls, group->key_nulls, sizeof(bool) * key_count);
		memset(rules->nulls + key_count, true, sizeof(bool) * rules->cell_count);
	}
	for (int i = 0; i < rules->cell_count; i++)
		finish_cell(rules, group, i);
	return DatumGetInt64(rules->values[key_count]);
}

/* Set the extremes of the group that was last finished, from a row that has just those. */
void
group_set_extremes(const GroupRules *rules, TupleTableSlot *extremes)
{
	int next = 0;

	slot_getallattrs(extremes);
	for (int i = 0; i < rules->cell_count; i++)
	{
		const CellRule *rule = &rules->cells[i];

		if (rule->accumulator->kind != ACCUMULATE_EXTREME)
			continue;
		if (!extremes->tts_isnull[next])
			rules->values[rules->step->key_count + i] = cell_copy(
				extremes->tts_values[next], rule->is_by_value, rule->length, rules->context);
		next++;
	}
}

/* The row of the state for the group that was last finished. */
TupleTableSlot *
group_state(const GroupRules *rules)
{
	packing_write(rules->step, rules->values, rules->nulls, rules->state);
	return rules->state;
}
