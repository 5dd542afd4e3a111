/*
 * Checking a view's state against its sources.
 *
 * The state is the witness of how the view has ordered its ties.  Each step is computed afresh from
 * its inputs, which have been checked before it, and compared with what it has stored.  A WINDOW
 * step orders peers by their values, and so gives the same rows again.  Of the steps that leave the
 * order to the server, only the columns that do not depend on it are compared.
 *
 * Rows are compared by the sum of their hashes, and nothing is written.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "ivm/rules/rules.h"
#include "ivm/step/state.h"
#include "ivm/step/window.h"
#include "ivm/verify/order.h"
#include "ivm/verify/witness.h"
#include "util/compat.h"
#include "util/errors.h"
#include "write/finder.h"

typedef struct Checksum
{
	const RowKey *key;
	const int *leeway; /* by column: set for the lists that count in any order */
	uint64 sum;
} Checksum;

typedef struct Examination
{
	Pass pass;
	Verdict verdict;
} Examination;

static void
add_row(TupleTableSlot *row, void *arg)
{
	Checksum *checksum = arg;

	slot_getallattrs(row);
	checksum->sum += order_hash_lists(
		checksum->leeway, row, row_key_hash(checksum->key, row->tts_values, row->tts_isnull));
}

static void
read_state(const Step *step, RowSink sink)
{
	Finder *finder = finder_open(state_target(step), true);
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);

	while (finder_next(finder))
		sink_put(sink, row_context, finder->row);
	finder_close(finder);
	MemoryContextDelete(row_context);
}

static bool
columns_agree(Pass *pass, const Step *step, List *columns, const int *leeway)
{
	Checksum stored = {row_key_create(step->desc, columns, MATCH_VALUE), leeway};
	Checksum fresh = stored;

	read_state(step, (RowSink){add_row, &stored});
	rules_compute_whole(pass, step, (RowSink){add_row, &fresh});
	return stored.sum == fresh.sum;
}

/* The keys, and the accumulators that a group's rows decide whatever came and went before. */
static List *
group_columns(const Step *step, int *leeway)
{
	List *columns = row_first_columns(step->key_count);
	List *others = NIL;

	foreach_ptr(Accumulator, accumulator, step->accumulators)
	{
		AccumulatorKind kind = accumulator->kind;

		if (kind == ACCUMULATE_ROWS || kind == ACCUMULATE_COUNT || kind == ACCUMULATE_SUM ||
			kind == ACCUMULATE_EXTREME)
			columns = list_append_unique_int(columns, accumulator->column);
		else
			others = lappend_int(others, accumulator->column);
		if (kind == ACCUMULATE_OPAQUE && accumulator->element == 0 &&
			IsA(accumulator->call, Aggref))
			leeway[accumulator->column] = order_leeway(NULL, accumulator->call);
	}
	return list_difference_int(columns, others);
}

static void
note_copy(TupleTableSlot *row, void *arg)
{
	Checksum *copies = arg;
	bool is_null;

	copies->sum += DatumGetInt32(slot_getattr(row, copies->key->columns[0] + 1, &is_null));
}

/* Rows that agree on the keys and the tie are in the order of their arrival.  Can they differ? */
static bool
has_unordered_copies(const Step *step)
{
	const Windowing *window = step->window;
	List *ordered = list_union_int(window->tie_columns, window->minor_tie_columns);
	Checksum copies = {
		row_key_create(step->desc, list_make1_int(window_copy_column(step)), MATCH_IMAGE)};

	foreach_ptr(SortKey, key, list_concat_copy(window->partition, window->order))
		ordered = list_append_unique_int(ordered, sort_key_column(key));
	if (list_length(ordered) == window_tie_column(step))
		return false;
	read_state(step, (RowSink){note_copy, &copies});
	return copies.sum > 0;
}

static Verdict
examine_step(Pass *pass, const Step *step)
{
	List *columns = row_first_columns(step->desc->natts);
	int *leeway = palloc0(sizeof(int) * step->desc->natts);
	bool is_certain = step->kind == STEP_AGGREGATE || step->kind == STEP_WINDOW ||
					  step->kind == STEP_MATERIALIZE || step->windows != NULL;

	if (step->kind == STEP_AGGREGATE)
		columns = group_columns(step, leeway);
	else if (step->windows != NULL || (step->kind == STEP_WINDOW && has_unordered_copies(step)))
		columns = row_first_columns(((Step *) linitial(step->inputs))->desc->natts);
	else if (step->kind == STEP_WINDOW)
		columns = list_delete_int(columns, window_copy_column(step)); /* deletions leave gaps */
	if (columns_agree(pass, step, columns, leeway))
		return STATE_IS_RIGHT;
	return is_certain ? STATE_IS_WRONG : STATE_MAY_BE_RIGHT;
}

static void
examine_steps(void *arg)
{
	Examination *self = arg;

	foreach_ptr(Step, step, self->pass.plan->steps)
	{
		Verdict verdict;

		CHECK_FOR_INTERRUPTS();
		if (step->state == NULL)
			continue;
		verdict = examine_step(&self->pass, step);
		if (verdict != STATE_IS_RIGHT)
			self->verdict = verdict;
		if (verdict == STATE_IS_WRONG)
			return;
	}
}

/* Do the view's rows come from steps, whose state is there? */
bool
witness_exists(const Dataset *dataset, const ViewPlan *plan)
{
	if (plan->root->kind == STEP_RECOMPUTE || dataset->signature == NULL ||
		!view_plan_fits(plan, dataset->signature))
		return false;
	foreach_ptr(Step, step, plan->steps)
	{
		if (step->state != NULL && !state_is_whole(dataset, step))
			return false;
	}
	return true;
}

/*
 * Check the state of a view for which witness_exists().  The caller has just refreshed it, and acts
 * as its owner.
 */
Verdict
witness_check(const Dataset *dataset, const ViewPlan *plan)
{
	Examination self = {{unconstify(Dataset *, dataset), plan, .environment = create_queryEnv()}};

	if (attempt(examine_steps, &self) != NULL)
		return STATE_MAY_BE_RIGHT;
	return self.verdict;
}
