/*
 * Giving up work that takes too long.
 *
 * The work runs in a subtransaction, and its loops read the clock now and then.  A timer that
 * cancelled the query would need no such loops, but could swallow a user's own cancel.
 *
 * What counts is the processor's time, so that a busy machine does not change the outcome.  Work
 * that mostly waits for the disk is given up too, though later.
 */
#include "postgres.h"

#include <time.h>

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"

#include "util/budget.h"
#include "util/errors.h"

#define TICKS_PER_CHECK 128

/*
 * Any work may take a few milliseconds.  Until it has handled many rows it may take longer, since
 * its time may have gone into filling the caches of a new connection.  A build with assertions is
 * several times slower, and gets more.
 */
#define MANY_TICKS 12000
#ifdef USE_ASSERT_CHECKING
#define LEAST_MS 500
#define LEAST_MS_FOR_FEW_TICKS 500
#else
#define LEAST_MS 3
#define LEAST_MS_FOR_FEW_TICKS 25
#endif

/* Beyond twice its budget, work may wait for this long. */
#define WAITING_MS 1000

typedef struct Budget
{
	double ms;
	BudgetSource source; /* NULL once it has been asked */
	void *arg;
	int64 ticks;
	double wall_start;
	double cpu_start;
	bool is_paused;
	bool is_spent;
} Budget;

int budget_ticks_left = 0;
static Budget budget;

static double
clock_ms(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double) now.tv_sec * 1000 + (double) now.tv_nsec / 1e6;
}

static double
allowed_ms(void)
{
	return Max(budget.ms, budget.ticks < MANY_TICKS ? LEAST_MS_FOR_FEW_TICKS : LEAST_MS);
}

/*
 * Has the budget run out?  The wall clock is tested first, since it is far quicker to read and is
 * never behind the processor's.
 */
static bool
is_over(void)
{
	double wall = clock_ms(CLOCK_MONOTONIC) - budget.wall_start;
	double ms = allowed_ms();

	return wall > ms && (wall > 2 * ms + WAITING_MS ||
						 clock_ms(CLOCK_THREAD_CPUTIME_ID) - budget.cpu_start > ms);
}

/* Raise an error if the budget has run out.  The first time that it seems so, ask the source. */
void
budget_check(void)
{
	budget.ticks += TICKS_PER_CHECK - budget_ticks_left;
	budget_ticks_left = TICKS_PER_CHECK;
	if (!is_over())
		return;
	if (budget.source != NULL)
	{
		BudgetSource source = budget.source;

		budget.source = NULL;
		budget.ms = source(budget.arg);
		if (!is_over())
			return;
	}
	budget.is_spent = true;
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("it would have taken more than %.0f ms", allowed_ms()));
}

/* The work is about to take this much longer.  Give up now if that would be too long. */
void
budget_expect(double ms)
{
	if (budget_ticks_left == 0)
		return;

	/* Move both clocks forward for the check, and then back. */
	budget.wall_start -= ms;
	budget_charge(ms);
	budget.wall_start += ms;
	budget.cpu_start += ms;
}

/* Count time spent waiting for parallel workers as the work's own.  It may raise an error. */
void
budget_charge(double ms)
{
	if (budget_ticks_left == 0)
		return;
	budget.cpu_start -= ms;
	budget_check();
}

/* What ExecProcNode() would call, after a tick. */
static TupleTableSlot *
next_row(PlanState *node)
{
	TupleTableSlot *row;

	budget_tick();
	if (node->instrument == NULL)
		return node->ExecProcNodeReal(node);
	InstrStartNode(node->instrument);
	row = node->ExecProcNodeReal(node);
	InstrStopNode(node->instrument, TupIsNull(row) ? 0 : 1);
	return row;
}

static bool
watch_node(PlanState *node, void *arg)
{
	node->ExecProcNode = next_row;
	return planstate_tree_walker(node, watch_node, arg);
}

/* If a budget is running, have a query that has been started tick for each row of each node. */
void
budget_watch_plan(PlanState *plan)
{
	if (budget_ticks_left > 0)
		(void) watch_node(plan, NULL);
}

/*
 * Do the work as attempt() does, and set *error to the result.  Returns false if that error came
 * from running out of time.  The source is called only once the minimum time has gone by.
 */
bool
budget_run(BudgetSource source, void (*work)(void *), void *arg, ErrorData **error)
{
	Assert(budget_ticks_left == 0);
	budget = (Budget){.source = source,
					  .arg = arg,
					  .wall_start = clock_ms(CLOCK_MONOTONIC),
					  .cpu_start = clock_ms(CLOCK_THREAD_CPUTIME_ID)};
	budget_ticks_left = TICKS_PER_CHECK;
	PG_TRY();
	{
		*error = attempt(work, arg);
	}
	PG_FINALLY();
	{
		budget_ticks_left = 0;
	}
	PG_END_TRY();
	return *error == NULL || !budget.is_spent;
}

/*
 * Stop the budget's clocks for a part of the work that would have to be done after giving up too.
 * If that part fails, so must the work.
 */
void
budget_pause(void)
{
	budget.is_paused = budget_ticks_left > 0;
	budget_ticks_left = 0;
	budget.wall_start -= clock_ms(CLOCK_MONOTONIC);
	budget.cpu_start -= clock_ms(CLOCK_THREAD_CPUTIME_ID);
}

void
budget_resume(void)
{
	budget_ticks_left = budget.is_paused ? TICKS_PER_CHECK : 0;
	budget.wall_start += clock_ms(CLOCK_MONOTONIC);
	budget.cpu_start += clock_ms(CLOCK_THREAD_CPUTIME_ID);
}
