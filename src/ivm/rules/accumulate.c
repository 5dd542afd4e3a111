/*
 * The delta of an aggregate step.
 *
 * Each group counts its rows and goes when the count reaches 0, as in the counting algorithm
 * (Gupta, Mumick and Subrahmanian, "Maintaining Views Incrementally", SIGMOD 1993).
 *
 * The input's delta is summed up by group; see group_table.c.  Each group is then read from the
 * state table, updated and written back.  The step's delta is those groups' old and new state.
 * Groups whose accumulators cannot be updated are deleted, and at the end computed again from their
 * rows.
 *
 * Nothing is set up until a row comes, since a filter or a join often lets none through.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "ivm/join/estimate.h"
#include "ivm/join/finger.h"
#include "ivm/plan/indexes.h"
#include "ivm/rules/group_sql.h"
#include "ivm/rules/group_table.h"
#include "ivm/rules/rules.h"
#include "ivm/step/choice.h"
#include "ivm/step/lookups.h"
#include "ivm/step/state.h"
#include "util/compat.h"
#include "util/role.h"
#include "write/finder.h"
#include "write/writer.h"

#define FEW_GROUPS 32

/* A query for one group takes about as long as a rescan does for this many rows. */
#define LARGE_GROUP 256

typedef struct Accumulation
{
	Pass *pass;
	const Step *step;
	Delta *delta;
	MemoryContext context;
	GroupRules *rules; /* NULL until a row has come */
	Target *target;
	GroupTable *groups;

	RowKey *whole;
	Finder *finder;
	Finger *finger; /* or NULL */
	Writer *writer;
	Tally tally;

	/* The groups to rescan, or NULL.  Each is weighted with the number of its pattern of nulls. */
	Delta *rescans;
	List *null_patterns; /* of Bitmapset */
	int64 rescanned_rows;
} Accumulation;

/*
 * Queue a group to be computed again from its rows.  Groups whose keys are null in the same columns
 * share a query, so each is weighted with the number of its pattern of nulls.
 */
static void
ask_for_rescan(Accumulation *self, TupleTableSlot *state)
{
	MemoryContext previous = MemoryContextSwitchTo(self->context);
	Bitmapset *nulls = NULL;
	int number = 0;

	for (int i = 0; i < self->step->key_count; i++)
	{
		if (state->tts_isnull[i])
			nulls = bms_add_member(nulls, i);
	}
	while (number < list_length(self->null_patterns) &&
		   !bms_equal(list_nth(self->null_patterns, number), nulls))
		number++;
	if (number == list_length(self->null_patterns))
		self->null_patterns = lappend(self->null_patterns, nulls);
	else
		bms_free(nulls);
	if (self->rescans == NULL)
		self->rescans = delta_create(self->step->desc);
	MemoryContextSwitchTo(previous);

	delta_put(self->rescans, state, number);
	self->pass->rescanned_groups++;
}

static void
take_extremes(TupleTableSlot *extremes, void *rules)
{
	group_set_extremes(rules, extremes);
}

/* Is it best to read a group's lost extremes off an index, and leave its other rows alone? */
static bool
lookup_pays(const Accumulation *self, const GroupChange *group, int64 rows)
{
	const Step *step = self->step;

	if (step->key_count == 0)
		return true;
	for (int i = 0; i < step->key_count; i++)
	{
		if (group->key_nulls[i])
			return false;
	}
	return rows > 0 && choice(rows >= LARGE_GROUP && indexes_serve_all(lookups_of_extremes(step)));
}

static void
look_up_extremes(Accumulation *self, GroupChange *group)
{
	const Step *step = self->step;
	Tuplestorestate *key = tuplestore_begin_heap(false, false, work_mem);
	TupleDesc desc;
	char *sql = extremes_sql(step, &desc);

	tuplestore_puttupleslot(key, group_state(self->rules));
	pass_name_rows(self->pass, step, "group", key, step->desc);
	self->pass->rescanned_groups++;
	self->rescanned_rows += (int64) pass_lookup(self->pass, self->step, sql, desc,
												(RowSink){take_extremes, self->rules});
	group->has_lost_extreme = false;
	tuplestore_end(key);
}

/* Have the finder show the group's row of the state, if there is one. */
static bool
find_stored(Accumulation *self, const GroupChange *group)
{
	Finder *finder = self->finder;

	if (self->finger != NULL && !group->key_nulls[0])
	{
		MemoryContext previous = MemoryContextSwitchTo(self->context);
		bool is_near = finger_seek(self->finger, group->key[0]);
		bool is_found = is_near && finger_next(self->finger, finder->stored);
		ItemPointerData tid = finder->stored->tts_tid;

		MemoryContextSwitchTo(previous);
		if (is_found)
			finder_fetch(finder, &tid);
		if (is_near)
			return is_found;
	}
	return finder_find_key(finder, group_key(self->rules, group));
}

/*
 * Apply a group's changes to its stored row, and put the old and the new row in the step's delta.
 */
static void
write_group(GroupChange *group, void *arg)
{
	Accumulation *self = arg;
	bool is_stored = find_stored(self, group);
	TupleTableSlot *stored = is_stored ? self->finder->row : NULL;
	int64 rows = group_finish(self->rules, group, stored);

	/* Without GROUP BY there is one result row even for no input. */
	bool is_kept = rows > 0 || self->step->key_count == 0;
	TupleTableSlot *state;
	ItemPointerData tid = self->finder->stored->tts_tid;

	if (rows < 0)
		delta_out_of_step();
	if (group->has_lost_extreme && !group->needs_rescan && lookup_pays(self, group, rows))
		look_up_extremes(self, group);
	state = group_state(self->rules);

	/* A group that must be rescanned is deleted now, and inserted again by rescan(). */
	if (is_kept && (group->needs_rescan || group->has_lost_extreme))
	{
		ask_for_rescan(self, state);
		self->rescanned_rows += rows;
		is_kept = false;
	}
	if (is_kept && is_stored && row_key_equal(self->whole, stored, state))
		return;

	if (is_stored)
		delta_put(self->delta, stored, -1);
	if (is_kept)
		delta_put(self->delta, state, 1);
	if (is_kept && is_stored)
		writer_update(self->writer, &tid, state);
	else if (is_kept)
		writer_insert(self->writer, state);
	else if (is_stored)
		writer_delete(self->writer, &tid);
}

static void
begin(Accumulation *self)
{
	MemoryContext previous = MemoryContextSwitchTo(self->context);

	self->target = state_target(self->step);
	self->rules = group_rules(self->step);
	self->groups = group_table_create(self->rules, self->target->key);
	MemoryContextSwitchTo(previous);
}

static void
take_row(TupleTableSlot *row, void *arg)
{
	Accumulation *self = arg;
	int64 weight = row_weight(row); /* which fetches all columns */

	if (self->rules == NULL)
		begin(self);
	group_table_put(self->groups, row, weight);
}

/*
 * Pass the input's delta to take_row().
 *
 * Counts and exact sums do not mind a row that comes and goes, unless it overflows them, so they
 * can take the delta unnetted.  An accumulator that may rescan needs it netted.
 */
static void
read_input(Accumulation *self)
{
	Pass *pass = self->pass;
	const Step *input = linitial(self->step->inputs);

	if (step_may_rescan(self->step) || pass->nets_all_deltas)
	{
		Delta *delta = pass_delta(pass, input);

		if (!delta->is_netted && delta->has_positives && delta->has_negatives)
			delta_net(delta, input->desc);
	}
	else
		pass->skipped_netting = true;
	pass_stream(pass, input, (RowSink){take_row, self, .only_collects = true});
}

static void
take_rescanned(TupleTableSlot *state, void *arg)
{
	Accumulation *self = arg;

	writer_insert(self->writer, state);
	delta_put(self->delta, state, 1);
}

void
accumulate_whole(Pass *pass, const Step *step, RowSink sink)
{
	(void) pass_query(pass, groups_sql(step), step->desc, sink);
}

/*
 * Is it best to look up each group by the period of time that its key names?  An index on the time
 * alone gives other groups' rows as well, again for each group, and so serves only for a few.
 */
static bool
periods_pay(const Accumulation *self)
{
	List *by_time = lookups_of_period(self->step);

	return by_time != NIL && (indexes_serve_all(lookups_of_groups(self->step)) ||
							  (tuplestore_tuple_count(self->rescans->rows) <= FEW_GROUPS &&
							   indexes_serve_all(by_time)));
}

/* Compute the queued groups again from their rows, and report if that was out of proportion. */
static void
rescan(Accumulation *self)
{
	const Step *step = self->step;
	const Step *stored = step_stored_in(linitial(step->inputs));

	if (self->rescans != NULL)
	{
		bool by_period = choice(periods_pay(self));

		pass_name_rows(self->pass, step, "groups", self->rescans->rows, self->rescans->desc);
		for (int i = 0; i < list_length(self->null_patterns); i++)
			(void) pass_lookup(self->pass, step,
							   rescan_sql(step, self->null_patterns, i, by_period), step->desc,
							   (RowSink){take_rescanned, self});
		tuplestore_end(self->rescans->rows);
	}

	/* Reading another step's groups is not reading a source, but reading a copy of one is. */
	if (self->rescanned_rows <= MANY_ROWS || (stored != NULL && stored->kind == STEP_AGGREGATE))
		return;
	if (step->key_count == 0)
		pass_was_partial(self->pass, step,
						 "it has no GROUP BY, and an aggregate that needs all of its rows");
	else if (stored != NULL && stored->state != NULL &&
			 (double) self->rescanned_rows >= estimate_stored_rows(self->pass, stored) * NEARLY_ALL)
		self->pass->table_read_whole = internal_relation(stored->state);
}

static void
open_state(Accumulation *self)
{
	TupleDesc desc = self->step->desc;
	Finder *finder;

	target_ensure_index(self->target);
	self->whole = row_key_create(desc, row_first_columns(desc->natts), MATCH_IMAGE);
	finder = self->finder = finder_open(self->target, false);
	if (self->step->key_count == 1 && finder->index != NULL && !finder->by_hash)
		self->finger = finger_create_for_index(finder->table, finder->index,
											   getBaseType(TupleDescAttr(desc, 0)->atttypid),
											   finder->snapshot);
	self->writer = writer_open(self->target->relid, self->target->columns, &self->tally);
}

void
accumulate_delta(Pass *pass, const Step *step, Delta *delta)
{
	Accumulation self = {.pass = pass,
						 .step = step,
						 .delta = delta,
						 .context = CurrentMemoryContext};

	read_input(&self);
	if (self.rules == NULL)
		return;

	open_state(&self);
	group_table_finish(self.groups, write_group, &self);
	if (self.finger != NULL)
		finger_end(self.finger);
	finder_close(self.finder);
	rescan(&self);
	writer_close(self.writer);
	MemoryContextDelete(self.rules->context);
	state_count_rows(pass->dataset, step, &self.tally);
	delta->is_netted = self.rescans == NULL;
}
