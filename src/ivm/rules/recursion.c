/*
 * The delta of a recursion, by semi-naive evaluation.
 *
 * The rows of iteration n + 1 are what the term makes of those of iteration n.  So their delta is
 * what the changed term makes of the stored rows, less what it made before, plus what it now makes
 * of the delta of iteration n.  The first part is found for all iterations at once, and waits in a
 * queue.  Then the iterations are taken in rising order, as in differential dataflow (McSherry and
 * others, CIDR 2013).
 *
 * Each iteration's delta is netted before the term is applied to it.  It then has only rows that
 * the old or the new result has in that iteration, so a refresh ends if the query does, even where
 * old and new edges together would form a cycle.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "ivm/rules/candidates.h"
#include "ivm/rules/loop.h"
#include "ivm/rules/recursion_sql.h"
#include "ivm/rules/rules.h"
#include "ivm/rules/runaway.h"
#include "ivm/step/choice.h"
#include "ivm/step/state.h"
#include "util/compat.h"

/* Without an index each round reads a source whole.  After so many, the server's way is quicker. */
#define MAX_SCANNING_ROUNDS 4

/* A recursive step's refresh.  It uses either netter or candidates. */
typedef struct Recursing
{
	const Step *step;
	Delta *delta;
	RowQueue *changes; /* to the rows that the base and the term give */
	Loop *loop;
	Netter *netter; /* for UNION ALL: the changes so far, which are written at the end */
	Candidates *candidates;
	RowSink settled; /* takes the changes of each iteration */
} Recursing;

typedef struct CandidateOutput
{
	TupleTableSlot *slot;
	RowSink sink;
} CandidateOutput;

static int64
next_iteration(const Recursing *self)
{
	int64 iteration = row_queue_next_turn(self->changes);

	if (self->candidates != NULL)
		iteration = Min(iteration, candidates_next_iteration(self->candidates));
	return iteration;
}

/* Settle an iteration, and queue what follows from it.  Returns what loop_run() does. */
static bool
run_iteration(const Recursing *self, int64 iteration)
{
	Delta *rows = delta_create(self->step->desc);

	if (self->candidates != NULL)
		candidates_settle(self->candidates, self->changes, iteration, rows);
	else
		row_queue_take(self->changes, iteration, delta_sink(rows));
	if (rows->has_positives && rows->has_negatives)
		delta_net(rows, self->step->desc);
	delta_read(rows, self->settled);
	return loop_run(self->loop, rows);
}

/*
 * Settle the iterations in rising order.  Returns false if it gave up, after too many full scans.
 */
static bool
run_iterations(const Recursing *self)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt iteration", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	bool gives_up_early = choice(false);
	int scans_left = MAX_SCANNING_ROUNDS;
	int64 iteration;

	while ((iteration = next_iteration(self)) != NO_TURN && scans_left > 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (run_iteration(self, iteration))
			scans_left--;

		/* Only in tests; see choice(). */
		if (gives_up_early)
			scans_left -= MAX_SCANNING_ROUNDS / 2;
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return iteration == NO_TURN;
}

/* Compute the states of the step and its loop whole, however far the iterations have got. */
static void
recompute(Pass *pass, const Step *step, Delta *delta)
{
	stored_replace(pass, step, delta);
	delta->is_netted = false;
	foreach_ptr(Step, member, pass->plan->steps)
	{
		if (member->loop == step && step_has_state(member))
			stored_replace(pass, member, NULL);
	}
}

/*
 * Compute a recursion's delta, an iteration at a time.  If that is given up, recompute the state.
 */
void
recursion_delta(Pass *pass, const Step *step, Delta *delta)
{
	Recursing self = {step, delta, row_queue_create(step->term->desc, step->iteration)};
	Target *target = step->is_distinct ? NULL : state_indexed_target(step);
	bool is_done;

	delta_read(pass_delta(pass, linitial(step->inputs)), row_queue_sink(self.changes));
	self.loop = loop_begin(pass, step, row_queue_sink(self.changes));
	if (step->is_distinct)
		self.candidates = candidates_open(pass, step);
	else
		self.netter = net_begin(step->desc, target->key);
	self.settled =
		runaway_guard(pass, step, self.netter ? net_weighted_sink(self.netter) : delta_sink(delta));

	is_done = run_iterations(&self);
	loop_end(self.loop);
	row_queue_free(self.changes);
	if (step->is_distinct)
		candidates_close(self.candidates);
	else if (is_done)
		stored_apply(pass, step, target, self.netter, delta);
	else
		net_finish(self.netter, NULL, NULL);
	if (!is_done)
		recompute(pass, step, delta);
}

/* Turn a netted row of recursion_sql_for_candidates() into a row of the state. */
static void
put_candidate(const NetRow *net, void *arg)
{
	CandidateOutput *output = arg;
	TupleTableSlot *slot = output->slot;
	int count = net->row->tts_tupleDescriptor->natts;

	if (net->weight < CANDIDATE_WEIGHT)
		delta_out_of_step();
	row_store(slot, net->row, count);
	slot->tts_values[count] = Int64GetDatum(net->weight / CANDIDATE_WEIGHT);
	slot->tts_values[count + 1] = BoolGetDatum(net->weight % CANDIDATE_WEIGHT != 0);
	slot->tts_isnull[count] = slot->tts_isnull[count + 1] = false;
	output->sink.put(slot, output->sink.arg);
}

/*
 * Compute a recursion's state by one recursive query.  That is planned as the user's query would
 * be, even within a refresh from changes.
 */
void
recursion_whole(Pass *pass, const Step *step, RowSink sink)
{
	TupleDesc desc = step->term->desc;
	Netter *netter;

	if (!step->is_distinct)
	{
		statement_run(NULL, NULL,
					  &(Statement){recursion_sql_for_rows(step), step->desc,
								   runaway_guard(pass, step, sink)});
		return;
	}
	netter = net_begin(desc, NULL);
	statement_run(NULL, NULL,
				  &(Statement){recursion_sql_for_candidates(step), weighted_desc(desc),
							   runaway_guard(pass, step, net_weighted_sink(netter))});
	net_finish(netter, put_candidate,
			   &(CandidateOutput){MakeSingleTupleTableSlot(step->desc, &TTSOpsVirtual), sink});
}

/* Make the index that the rule finds the state's rows by. */
void
recursion_index_state(const Step *step)
{
	if (step->is_distinct)
		candidates_create_index(step);
	else
		(void) state_indexed_target(step);
}
