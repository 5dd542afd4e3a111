/*
 * Adding rows to totals.
 *
 * The rows are summed up by group within work_mem, and nothing is written until the end.  A measure
 * with DISTINCT sees none of them.  Its values are sorted instead, and each that its group has not
 * had comes to it in a row of its own, which is null for all other accumulators.
 *
 * A measure that was added after a group began is "unknown" there, and its accumulators stay null
 * whatever arrives.  To "fill" it, the sources are read whole.  A group gets the measure only if
 * they give as many rows as it has counted, and keeps all its other totals as they are.
 *
 * The caller holds the dataset's lock, and acts as its owner under the flow's settings.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "ivm/rules/group_table.h"
#include "totals/adder.h"
#include "totals/picture.h"
#include "totals/tables.h"
#include "util/compat.h"
#include "util/names.h"
#include "write/finder.h"
#include "write/net.h"

/* The values of one measure with DISTINCT. */
typedef struct Distinct
{
	Adder *adder;
	const Measure *measure;
	Netter *netter; /* of rows of the input */
	Finder *finder;
	Writer *writer;
	TupleTableSlot *pair; /* a key and a value, as its table has them */
	TupleTableSlot *last; /* the one before; empty at first */
} Distinct;

typedef struct WeightedSink
{
	Adder *adder;
	int64 weight;
} WeightedSink;

struct Adder
{
	const Dataset *dataset;
	const Flow *flow;
	const Totals *totals;
	Tally *tally;
	bool is_filling;
	bool is_exact;

	Target *state;
	GroupRules *rules;
	GroupTable *groups;
	List *distincts;
	Bitmapset *distinct_inputs;
	TupleTableSlot *row; /* of the input */

	Finder *finder;
	Writer *writer;
	Picture *picture;
};

static bool
is_wanted(const Adder *self, const Measure *measure)
{
	return !self->is_filling || strings_contain(self->dataset->totals_unfilled, measure->name);
}

static void
begin_distinct(Adder *self, const Measure *measure)
{
	TupleDesc input = self->row->tts_tupleDescriptor;
	List *key = lappend_int(row_first_columns(self->totals->step->key_count), measure->value);
	Distinct *distinct = palloc(sizeof(Distinct));

	*distinct =
		(Distinct){self, measure, net_begin(input, row_key_create(input, key, MATCH_VALUE))};
	self->distincts = lappend(self->distincts, distinct);
}

static Adder *
begin(Adder model)
{
	Adder *self = palloc(sizeof(Adder));
	const Totals *totals = model.totals;

	*self = model;
	self->is_exact = true;
	self->state = tables_target(self->dataset, totals, NULL);
	self->rules = group_rules(totals->step);
	self->groups = group_table_create(self->rules, self->state->key);
	self->row =
		MakeSingleTupleTableSlot(((Step *) linitial(totals->step->inputs))->desc, &TTSOpsVirtual);
	foreach_ptr(Measure, measure, totals->measures)
	{
		self->distinct_inputs = bms_add_members(self->distinct_inputs, measure->inputs);
		if (measure->value >= 0 && is_wanted(self, measure))
			begin_distinct(self, measure);
	}
	return self;
}

Adder *
adder_begin(const Dataset *dataset, const Flow *flow, const Totals *totals, Tally *tally)
{
	return begin((Adder){dataset, flow, totals, tally});
}

/* Begin to fill the dataset's new measures.  The rows to put are all that the sources have. */
Adder *
adder_begin_filling(const Dataset *dataset, const Flow *flow, const Totals *totals)
{
	return begin((Adder){dataset, flow, totals, .is_filling = true});
}

/* The row as one grouping set and one measure with DISTINCT see it, or else the other measures. */
static TupleTableSlot *
mask_row(const Adder *self, TupleTableSlot *row, int set, const Measure *measure)
{
	const Totals *totals = self->totals;
	int key_count = totals->step->key_count;
	TupleTableSlot *own = self->row;
	int width = own->tts_tupleDescriptor->natts;

	row_store(own, row, width);
	if (totals->sets != NIL)
	{
		for (int i = 0; i < key_count - 1; i++)
			own->tts_isnull[i] |= !bms_is_member(i, list_nth(totals->sets, set));
		own->tts_values[key_count - 1] = Int32GetDatum(list_nth_int(totals->set_numbers, set));
	}
	for (int i = key_count; i < width && self->distinct_inputs != NULL; i++)
		own->tts_isnull[i] |=
			measure ? !bms_is_member(i, measure->inputs) : bms_is_member(i, self->distinct_inputs);
	return own;
}

/*
 * Add a row of totals->rows or, with weight -1, take back one that was added.  Call in a
 * short-lived memory context.
 */
void
adder_put(Adder *self, TupleTableSlot *row, int64 weight)
{
	for (int set = 0; set < Max(list_length(self->totals->sets), 1); set++)
	{
		group_table_put(self->groups, mask_row(self, row, set, NULL), weight);
		foreach_ptr(Distinct, distinct, self->distincts)
		{
			if (slot_attisnull(row, distinct->measure->value + 1))
				continue;

			/* Nothing tells whether another row has had the same value. */
			self->is_exact &= weight > 0;
			net_put(distinct->netter, mask_row(self, row, set, distinct->measure), 1);
		}
	}
}

static void
put_weighted(TupleTableSlot *row, void *arg)
{
	const WeightedSink *sink = arg;

	adder_put(sink->adder, row, sink->weight);
}

RowSink
adder_sink(Adder *self, int64 weight)
{
	WeightedSink *sink = palloc(sizeof(WeightedSink));

	*sink = (WeightedSink){self, weight};
	return (RowSink){put_weighted, sink};
}

/* Is there a stored group with the row's key, in which the measure is unknown? */
static bool
group_lacks(const Adder *self, TupleTableSlot *row, const Measure *measure)
{
	return finder_find_key(self->finder, row) &&
		   slot_attisnull(self->finder->row, measure->first + 1);
}

/* A NetCallback.  Equal values come together, though their bytes may differ. */
static void
take_value(const NetRow *net, void *arg)
{
	Distinct *distinct = arg;
	Adder *self = distinct->adder;
	int key_count = self->totals->step->key_count;
	TupleTableSlot *pair = distinct->pair;
	bool is_new;

	row_store(pair, net->row, key_count);
	pair->tts_values[key_count] = net->row->tts_values[distinct->measure->value];
	pair->tts_isnull[key_count] = false;
	if (!TTS_EMPTY(distinct->last) &&
		row_key_equal(distinct->finder->target->key, distinct->last, pair))
		return;
	ExecCopySlot(distinct->last, pair);
	if (self->is_filling && !group_lacks(self, net->row, distinct->measure))
		return;

	is_new = !finder_find_key(distinct->finder, pair);
	if (is_new)
		writer_insert(distinct->writer, pair);
	if (is_new || self->is_filling)
		group_table_put(self->groups, net->row, 1);
}

static void
end_distinct(Distinct *distinct)
{
	const Adder *self = distinct->adder;
	Target *target = tables_target(self->dataset, self->totals, distinct->measure);

	distinct->finder = finder_open(target, false);
	distinct->writer = writer_open(target->relid, target->columns, NULL);
	distinct->pair = MakeSingleTupleTableSlot(target->desc, &TTSOpsVirtual);
	distinct->last = MakeSingleTupleTableSlot(target->desc, &TTSOpsMinimalTuple);
	net_finish(distinct->netter, take_value, distinct);
	finder_close(distinct->finder);
	writer_close(distinct->writer);
}

/* Without GROUP BY there is a group even if no row comes, so give it one that counts for nothing.
 */
static void
put_empty_set(const Adder *self)
{
	TupleTableSlot *row = ExecStoreAllNullTuple(self->row);
	int last_key = self->totals->step->key_count - 1;

	if (self->totals->sets != NIL)
	{
		row->tts_values[last_key] = Int32GetDatum(0);
		row->tts_isnull[last_key] = false;
	}
	group_table_put(self->groups, row, 1);
}

static bool
is_empty_set(const Totals *totals, const GroupChange *group)
{
	return totals->step->key_count == 0 ||
		   (totals->sets != NIL && DatumGetInt32(group->key[totals->step->key_count - 1]) == 0);
}

/* A GroupCallback that adds to a group. */
static void
write_group(GroupChange *group, void *arg)
{
	Adder *self = arg;
	const GroupRules *rules = self->rules;
	bool is_stored = finder_find_key(self->finder, group_key(rules, group));
	TupleTableSlot *stored = is_stored ? self->finder->row : NULL;
	ItemPointerData tid = self->finder->stored->tts_tid;
	int64 rows = group_finish(rules, group, stored);
	bool is_kept = rows > 0 || is_empty_set(self->totals, group);
	TupleTableSlot *state;

	self->is_exact &= rows >= 0 && !group->needs_rescan && !group->has_lost_extreme &&
					  (is_stored || !group->has_removals);
	foreach_ptr(Measure, measure, self->totals->measures)
	{
		if (is_stored && slot_attisnull(stored, measure->first + 1))
			memset(rules->nulls + measure->first, true, sizeof(bool) * measure->count);
	}
	state = group_state(rules);

	if (is_stored)
		picture_put(self->picture, stored, -1);
	if (is_kept)
		picture_put(self->picture, state, 1);
	if (is_kept && is_stored)
		writer_update(self->writer, &tid, state);
	else if (is_kept)
		writer_insert(self->writer, state);
	else if (is_stored)
		writer_delete(self->writer, &tid);
}

/* A GroupCallback that gives a group the new measures, if these are all of its rows. */
static void
fill_group(GroupChange *group, void *arg)
{
	const Adder *self = arg;
	const GroupRules *rules = self->rules;
	int width = self->state->desc->natts;
	bool *is_filled = palloc0(sizeof(bool) * width);
	TupleTableSlot *stored;
	ItemPointerData tid;

	if (!finder_find_key(self->finder, group_key(rules, group)))
		return;
	stored = self->finder->row;
	tid = self->finder->stored->tts_tid;
	slot_getallattrs(stored);
	if (group_finish(rules, group, NULL) !=
		DatumGetInt64(stored->tts_values[self->totals->step->key_count]))
		return;

	foreach_ptr(Measure, measure, self->totals->measures)
	{
		if (is_wanted(self, measure) && stored->tts_isnull[measure->first])
			memset(is_filled + measure->first, true, sizeof(bool) * measure->count);
	}
	for (int i = 0; i < width; i++)
	{
		if (is_filled[i])
			continue;
		rules->values[i] = stored->tts_values[i];
		rules->nulls[i] = stored->tts_isnull[i];
	}
	writer_update(self->writer, &tid, group_state(rules));
}

/*
 * Write the state, and then the table if totals_are_shown().
 *
 * Returns false if a row that was to be taken back could not be, as when it held a group's minimum.
 * The caller must then raise an error.
 */
bool
adder_end(Adder *self)
{
	self->finder = finder_open(self->state, false);
	foreach_ptr(Distinct, distinct, self->distincts)
		end_distinct(distinct);
	if (self->totals->has_empty_set)
		put_empty_set(self);

	self->picture = picture_begin(self->dataset, self->flow, self->totals, self->tally);
	self->writer = writer_open(self->state->relid, self->state->columns, NULL);
	group_table_finish(self->groups, self->is_filling ? fill_group : write_group, self);
	finder_close(self->finder);
	writer_close(self->writer);
	MemoryContextDelete(self->rules->context);
	if (self->is_exact)
		picture_end(self->picture);
	return self->is_exact;
}
