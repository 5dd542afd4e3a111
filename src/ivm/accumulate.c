/*
 * The delta of an aggregate step.
 *
 * The input's delta is sorted by group, and each group that it touches is read from the state
 * table, updated and written back.  The step's delta is those groups' old and new state.  Groups
 * whose accumulators cannot be updated are deleted, and at the end computed again from their rows.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "ivm/accumulate.h"
#include "ivm/group.h"
#include "ivm/sql.h"
#include "ivm/state.h"
#include "util/compat.h"
#include "util/names.h"
#include "write/writer.h"

#define RESCAN_NAME "dlt_groups"

/* Without GROUP BY a rescan reads the whole input.  Past this many rows, we call that partial. */
#define SMALL_INPUT 10000

typedef struct OpenGroup
{
	GroupTotals *group;
	TupleTableSlot *stored; /* or NULL */
	ItemPointerData tid;
} OpenGroup;

typedef struct Accumulation
{
	Run *run;
	const Step *step;
	Delta *delta;
	Target *target;
	RowKey *whole;
	GroupRules *rules;
	Finder *finder;
	Writer *writer;
	MemoryContext context;

	uint64 key_hash;
	List *open; /* the groups with that hash; nearly always one */

	/* The groups to rescan, each weighted with the number of its pattern of nulls. */
	Delta *rescans;
	List *null_patterns; /* of Bitmapset */
	bool rereads_input;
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
close_group(Accumulation *self, OpenGroup *open)
{
	TupleTableSlot *state = open->group->state;
	int64 rows = group_finish(self->rules, open->group);
	bool is_kept = rows > 0 || self->step->key_count == 0;

	if (rows < 0)
		delta_out_of_step();
	if (is_kept && open->group->needs_rescan)
	{
		delta_put(self->rescans, state, null_pattern(self, state));
		self->run->rescanned_groups++;
		self->rereads_input = self->step->key_count == 0 && rows > SMALL_INPUT;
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
open_group(Accumulation *self, TupleTableSlot *row)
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
	self->open = lappend(self->open, open);
	MemoryContextSwitchTo(previous);
	open->group = group_begin(self->rules, open->stored, row);
	return open;
}

static void
take_row(const NetRow *net, void *arg)
{
	Accumulation *self = arg;
	OpenGroup *found = NULL;

	if (net->key_hash != self->key_hash)
		close_groups(self);
	self->key_hash = net->key_hash;
	foreach_ptr(OpenGroup, open, self->open)
	{
		if (row_key_equal(self->target->key, open->group->state, net->row))
			found = open;
	}
	found = found ? found : open_group(self, net->row);
	group_add(self->rules, found->group, net->row, net->weight);
}

/* Null keys are spelled out, since IS NOT DISTINCT FROM can use neither an index nor a hash. */
static char *
rescan_condition(const Accumulation *self, int pattern)
{
	Bitmapset *nulls = list_nth(self->null_patterns, pattern);
	StringInfoData outer;
	StringInfoData inner;

	initStringInfo(&outer);
	initStringInfo(&inner);
	if (list_length(self->null_patterns) > 1)
		appendStringInfo(&inner, " AND g.w OPERATOR(pg_catalog.=) %d", pattern);
	for (int i = 0; i < self->step->key_count; i++)
	{
		Oid type = TupleDescAttr(self->step->desc, i)->atttypid;

		if (bms_is_member(i, nulls))
		{
			appendStringInfo(&outer, "i0.c%d IS NOT DISTINCT FROM NULL AND ", i + 1);
			continue;
		}
		appendStringInfoString(&inner, " AND ");
		generate_operator_clause(&inner, psprintf("i0.c%d", i + 1), type,
								 lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr,
								 psprintf("g.c%d", i + 1), type);
	}
	return psprintf("%sEXISTS (SELECT FROM %s g WHERE true%s)", outer.data, RESCAN_NAME,
					inner.data);
}

static void
take_rescanned(TupleTableSlot *state, void *arg)
{
	Accumulation *self = arg;

	writer_insert(self->writer, state);
	delta_put(self->delta, state, 1);
}

static void
rescan(Accumulation *self)
{
	query_name_rows(self->run->environment, RESCAN_NAME, self->rescans->rows, self->rescans->desc);
	for (int i = 0; i < list_length(self->null_patterns); i++)
		(void) query_run_sql(sql_for_groups(self->step, self->step->key_count > 0 ?
															rescan_condition(self, i) :
															NULL),
							 self->run->environment, (RowSink){take_rescanned, self});
}

void
accumulate_delta(Run *run, const Step *step, Delta *delta)
{
	const Step *input = linitial(step->inputs);
	const Delta *changes = run->deltas[input->number];
	Accumulation self = {.run = run, .step = step, .delta = delta, .context = CurrentMemoryContext};
	Netter *netter;

	if (delta_is_empty(changes))
		return;
	self.target = state_target(step);
	self.whole = row_key_create(step->desc, row_first_columns(step->desc->natts), MATCH_IMAGE);
	self.rules = group_rules(step);
	self.rescans = delta_create(step->desc);

	/* Adding floats in the order they came gives the sum that a scan of the table would. */
	netter = net_begin(input->desc, self.target->key);
	if (!changes->has_negatives)
		net_keep_order(netter);
	delta_read(changes, net_weighted_sink(netter));

	self.finder = finder_open(self.target, false);
	self.writer = writer_open(self.target->relid, self.target->columns, NULL);
	net_finish(netter, take_row, &self);
	close_groups(&self);
	finder_close(self.finder);
	rescan(&self);
	writer_close(self.writer);
	tuplestore_end(self.rescans->rows);
	if (self.rereads_input)
		run->why_partial = psprintf("step %d was recomputed, because it has no GROUP BY and lost a "
									"value that it cannot subtract",
									step->number + 1);
}
