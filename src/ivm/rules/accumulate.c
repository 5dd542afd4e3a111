/*
 * The delta of an aggregate step.
 *
 * The input's delta is sorted by group, and each group that it touches is read from the state
 * table, updated and written back.  The step's delta is those groups' old and new state.  Groups
 * whose accumulators cannot be updated are deleted, and at the end computed again from their rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "ivm/rules/group.h"
#include "ivm/rules/group_sql.h"
#include "ivm/rules/rules.h"
#include "ivm/step/state.h"
#include "util/compat.h"
#include "write/finder.h"
#include "write/writer.h"

/* The first groups to come stay open, which spares a view with few groups the sort. */
#define RESIDENT_GROUPS 64

typedef struct OpenGroup
{
	uint64 key_hash;
	GroupTotals *group;
	TupleTableSlot *stored; /* or NULL */
	ItemPointerData tid;
} OpenGroup;

typedef struct Accumulation
{
	Pass *pass;
	const Step *step;
	Delta *delta;
	Target *target;
	RowKey *whole;
	GroupRules *rules;
	Finder *finder;
	Writer *writer;
	MemoryContext context;

	uint64 key_hash;
	List *open;		/* the resident groups; later those with that hash, nearly always one */
	Netter *netter; /* the rows of the others */

	/* The groups to rescan, each weighted with the number of its pattern of nulls. */
	Delta *rescans;
	List *null_patterns;  /* of Bitmapset */
	int64 most_rescanned; /* rows of one group */
} Accumulation;

static int
null_pattern(Accumulation *self, TupleTableSlot *state)
{
	MemoryContext previous;
	Bitmapset *nulls = NULL;

	for (int i = 0; i < self->step->key_count; i++)
	{
		if (state->tts_isnull[i])
			nulls = bms_add_member(nulls, i);
	}
	foreach_ptr(Bitmapset, pattern, self->null_patterns)
	{
		if (bms_equal(pattern, nulls))
			return foreach_current_index(pattern);
	}
	previous = MemoryContextSwitchTo(self->context);
	self->null_patterns = lappend(self->null_patterns, bms_copy(nulls));
	MemoryContextSwitchTo(previous);
	return list_length(self->null_patterns) - 1;
}

static void
take_extremes(TupleTableSlot *extremes, void *arg)
{
	Accumulation *self = arg;

	group_set_extremes(self->rules, ((OpenGroup *) linitial(self->open))->group, extremes);
}

/* For the one group of a step without keys. */
static void
look_up_extremes(Accumulation *self)
{
	TupleDesc desc;
	char *sql = extremes_sql(self->step, &desc);

	self->pass->rescanned_groups++;
	self->most_rescanned =
		(int64) pass_lookup(self->pass, self->step, sql, desc, (RowSink){take_extremes, self});
}

static void
close_group(Accumulation *self, OpenGroup *open)
{
	TupleTableSlot *state = open->group->state;
	int64 rows = group_finish(self->rules, open->group);
	bool is_kept = rows > 0 || self->step->key_count == 0;

	if (rows < 0)
		delta_out_of_step();
	if (self->step->key_count == 0 && open->group->has_lost_extreme && !open->group->needs_rescan)
		look_up_extremes(self);
	if (is_kept && (open->group->needs_rescan || open->group->has_lost_extreme))
	{
		delta_put(self->rescans, state, null_pattern(self, state));
		self->pass->rescanned_groups++;
		self->most_rescanned = Max(self->most_rescanned, rows);
		is_kept = false;
	}
	if (is_kept && open->stored != NULL && row_key_equal(self->whole, open->stored, state))
		return;

	if (open->stored != NULL)
		delta_put(self->delta, open->stored, -1);
	if (is_kept)
		delta_put(self->delta, state, 1);
	if (is_kept && open->stored != NULL)
		writer_update(self->writer, &open->tid, state);
	else if (is_kept)
		writer_insert(self->writer, state);
	else if (open->stored != NULL)
		writer_delete(self->writer, &open->tid);
}

static void
close_groups(Accumulation *self)
{
	foreach_ptr(OpenGroup, open, self->open)
		close_group(self, open);
	self->open = NIL;
	MemoryContextReset(self->rules->context);
}

static OpenGroup *
open_group(Accumulation *self, TupleTableSlot *row, uint64 key_hash)
{
	bool is_stored = finder_find_key(self->finder, row);
	MemoryContext previous = MemoryContextSwitchTo(self->rules->context);
	OpenGroup *open = palloc0(sizeof(OpenGroup));

	if (is_stored)
	{
		open->stored = ExecCopySlot(MakeSingleTupleTableSlot(self->step->desc, &TTSOpsVirtual),
									self->finder->row);
		open->tid = self->finder->stored->tts_tid;
	}
	open->key_hash = key_hash;
	self->open = lappend(self->open, open);
	MemoryContextSwitchTo(previous);
	open->group = group_begin(self->rules, open->stored, row);
	return open;
}

static OpenGroup *
find_open_group(const Accumulation *self, TupleTableSlot *row, uint64 key_hash)
{
	foreach_ptr(OpenGroup, open, self->open)
	{
		if (open->key_hash == key_hash && row_key_equal(self->target->key, open->group->state, row))
			return open;
	}
	return NULL;
}

static void
take_sorted_row(const NetRow *net, void *arg)
{
	Accumulation *self = arg;
	OpenGroup *open;

	if (net->key_hash != self->key_hash)
		close_groups(self);
	self->key_hash = net->key_hash;
	if ((open = find_open_group(self, net->row, net->key_hash)) == NULL)
		open = open_group(self, net->row, net->key_hash);
	group_add(self->rules, open->group, net->row, net->weight);
}

static void
take_unsorted_row(TupleTableSlot *row, void *arg)
{
	Accumulation *self = arg;
	int64 weight = row_weight(row);
	uint64 key_hash = row_key_hash(self->target->key, row->tts_values, row->tts_isnull);
	OpenGroup *open = find_open_group(self, row, key_hash);

	if (open == NULL && list_length(self->open) < RESIDENT_GROUPS)
		open = open_group(self, row, key_hash);
	if (open != NULL)
		group_add(self->rules, open->group, row, weight);
	else
		net_put(self->netter, row, weight);
}

/*
 * Counts and exact sums do not mind a row that comes and goes, unless it overflows them.  Whatever
 * may rescan does.
 */
static bool
needs_netting(Pass *pass, const Step *step)
{
	if (step_may_rescan(step) || pass->is_careful)
		return pass_delta(pass, linitial(step->inputs))->has_negatives;
	pass->took_shortcut = true;
	return false;
}

static void
take_rescanned(TupleTableSlot *state, void *arg)
{
	Accumulation *self = arg;

	writer_insert(self->writer, state);
	delta_put(self->delta, state, 1);
}

void
accumulate_whole(const Pass *pass, const Step *step, RowSink sink)
{
	(void) pass_query(pass, groups_sql(step, "true"), step->desc, sink);
}

static void
rescan(Accumulation *self)
{
	const Step *step = self->step;
	const Step *stored = step_stored_in(linitial(step->inputs));

	pass_name_rows(self->pass, step, "groups", self->rescans->rows, self->rescans->desc);
	for (int i = 0; i < list_length(self->null_patterns); i++)
		(void) pass_lookup(self->pass, step,
						   groups_sql(step, step->key_count > 0 ?
												rescan_condition(step, self->null_patterns, i) :
												"true"),
						   step->desc, (RowSink){take_rescanned, self});

	/* Reading another step's groups is not reading a source, but reading a copy of one is. */
	if (step->key_count == 0 && self->most_rescanned > MANY_ROWS &&
		(stored == NULL || stored->kind != STEP_AGGREGATE))
		pass_was_partial(self->pass, step,
						 "it has no GROUP BY, and an aggregate that needs all of its rows");
}

void
accumulate_delta(Pass *pass, const Step *step, Delta *delta)
{
	const Step *input = linitial(step->inputs);
	Accumulation self = {.pass = pass,
						 .step = step,
						 .delta = delta,
						 .context = CurrentMemoryContext};
	Tally tally = {0};

	self.target = state_indexed_target(step);
	self.whole = row_key_create(step->desc, row_first_columns(step->desc->natts), MATCH_IMAGE);
	self.rules = group_rules(step);
	self.rescans = delta_create(step->desc);

	self.netter = net_begin(input->desc, self.target->key);
	self.finder = finder_open(self.target, false);
	self.writer = writer_open(self.target->relid, self.target->columns, &tally);

	if (needs_netting(pass, step))
		pass_stream(pass, input, net_weighted_sink(self.netter));
	else
	{
		/* Adding floats in the order they came gives the sum that a scan of the table would. */
		net_keep_order(self.netter);
		pass_stream(pass, input, (RowSink){take_unsorted_row, &self});
		close_groups(&self);
	}
	net_finish(self.netter, take_sorted_row, &self);
	close_groups(&self);
	finder_close(self.finder);
	rescan(&self);
	writer_close(self.writer);
	tuplestore_end(self.rescans->rows);
	state_count_rows(pass->dataset, step, &tally);
	delta->is_netted = self.null_patterns == NIL;
}
