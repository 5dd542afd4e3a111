/*
 * Sharing the rows of a large delta between a chain and parallel workers.
 *
 * An exchange takes the place of a chain. What a chain gives for one row of its driver does not
 * depend on the others, so any process with a copy of the chain can take any row.
 *
 * The leader begins alone, and times some of the rows. It launches workers once the chain has
 * proved slow enough for each row, and much is left. From then on a row goes to a worker that has
 * room for it, and otherwise through the leader's own chain. So the leader waits for no worker
 * until the end, and the work divides itself by how fast each process is. All results come back to
 * the leader's sink, which like the source of the rows has to be fit for parallel mode.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "portability/instr_time.h"
#include "storage/latch.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "ivm/parallel/exchange.h"
#include "ivm/parallel/job.h"
#include "ivm/parallel/packet.h"
#include "util/budget.h"

/*
 * The server's costs of parallel queries, as times here.  By default a delta needs 5,000 rows that
 * take 0.25 microseconds each, of which 50 ms have been done and 200 ms are left.  A new process
 * has to map each shared buffer that it reads, so it is slow for its first tenth of a second.
 */
#define LEAST_ROWS (parallel_setup_cost * 5)
#define LEAST_ROW_US (parallel_tuple_cost * 2.5)
#define LEAST_DONE_US (parallel_setup_cost * 50)
#define LEAST_LEFT_US (parallel_setup_cost * 200)

/* One row in so many is timed, or is followed by a look at the workers' queues. */
#define ROWS_PER_LOOK 61

/* A longer time for one row more likely shows that the process had to wait for a processor. */
#define LONGEST_ROW_US 100

#define WAIT_MS 10

typedef enum ExchangePhase
{
	PHASE_TIMING,
	PHASE_SHARING,
	PHASE_ALONE /* for good */
} ExchangePhase;

/* The leader's end of one worker's queues.  Each is NULL once it has been detached. */
typedef struct WorkerLink
{
	shm_mq_handle *rows;
	shm_mq_handle *results;
	bool is_ready;
	StringInfoData packet; /* once it is full it is being sent, and must not change */
} WorkerLink;

struct Exchange
{
	Joiner *joiner;
	ChainPlan plan;
	Chain *chain;
	RowSink own_input; /* the chain's */
	RowSink output;
	bool may_share; /* it has pushed a snapshot for that */
	ExchangePhase phase;
	double expected_rows;
	int64 rows;

	bool is_timing_row;
	double row_us; /* spent on that row, but not in the output */
	double timed_us;
	int64 timed_rows;

	ParallelContext *parallel;
	WorkerLink *links;
	int link_count;
	WorkerLink *open_link; /* one that can take a row, or NULL */
	PacketReader result_reader;
	int64 shared_rows;
};

static double
clock_us(void)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_DOUBLE(now) * 1e6;
}

static void
take_own_result(TupleTableSlot *row, void *arg)
{
	Exchange *self = arg;

	if (self->is_timing_row)
		self->row_us += clock_us();
	self->output.put(row, self->output.arg);
	if (self->is_timing_row)
		self->row_us -= clock_us();
}

static void
launch_workers(Exchange *self)
{
	MemoryContext previous = MemoryContextSwitchTo(self->joiner->context);
	ParallelContext *parallel;

	EnterParallelMode();
	parallel = self->parallel =
		job_create(self->joiner, &self->plan, max_parallel_workers_per_gather);
	LaunchParallelWorkers(parallel);

	self->link_count = parallel->nworkers_launched;
	self->links = palloc0(sizeof(WorkerLink) * self->link_count);
	for (int i = 0; i < self->link_count; i++)
	{
		WorkerQueues queues = job_queues(parallel->toc, i);
		WorkerLink *link = &self->links[i];

		link->rows = shm_mq_attach(queues.rows, parallel->seg, parallel->worker[i].bgwhandle);
		link->results = shm_mq_attach(queues.results, parallel->seg, parallel->worker[i].bgwhandle);
		initStringInfo(&link->packet);
	}
	self->result_reader =
		packet_reader(weighted_desc(ExecTypeFromExprList(self->plan.targets)), self->output);
	MemoryContextSwitchTo(previous);
}

/* Pass on the results that a worker has sent so far. */
static void
receive_results(Exchange *self, WorkerLink *link)
{
	shm_mq_result result = SHM_MQ_SUCCESS;

	while (link->results != NULL && result == SHM_MQ_SUCCESS)
	{
		Size length;
		void *data;

		CHECK_FOR_INTERRUPTS();
		result = shm_mq_receive(link->results, &length, &data, true);
		if (result == SHM_MQ_SUCCESS)
		{
			link->is_ready = true;
			packet_read(&self->result_reader, data, length);
		}
		else if (result == SHM_MQ_DETACHED)
		{
			shm_mq_detach(link->results);
			link->results = NULL;
		}
	}
}

/*
 * Send the link's packet, as far as its queue has room.  A worker that was ready leaves early only
 * with an error, which finish_workers() raises at the latest.
 */
static void
send_rows(WorkerLink *link)
{
	if (shm_mq_send(link->rows, link->packet.len, link->packet.data, true, true) !=
		SHM_MQ_WOULD_BLOCK)
		resetStringInfo(&link->packet);
}

/* Do what can be done with the queues without waiting.  Returns whether any worker is left. */
static bool
serve_workers(Exchange *self)
{
	bool has_workers = false;

	self->open_link = NULL;
	for (int i = 0; i < self->link_count; i++)
	{
		WorkerLink *link = &self->links[i];

		receive_results(self, link);
		if (link->results == NULL)
			continue;
		has_workers = true;
		if (link->packet.len >= PACKET_BYTES)
			send_rows(link);
		if (link->is_ready && link->packet.len < PACKET_BYTES && self->open_link == NULL)
			self->open_link = link;
	}
	return has_workers;
}

/*
 * Wait on the latch, and charge the time to the budget only if a worker is at work.  The wait for
 * one to start shows only how busy the machine is.
 */
static void
wait_for_workers(const Exchange *self)
{
	double start = clock_us();
	bool is_work = false;

	for (int i = 0; i < self->link_count; i++)
		is_work |= self->links[i].is_ready && self->links[i].results != NULL;
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, WAIT_MS,
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	budget_charge(is_work ? (clock_us() - start) / 1000 : 0);
}

static void
share_row(Exchange *self, TupleTableSlot *row)
{
	if (self->open_link == NULL && self->rows % ROWS_PER_LOOK == 0)
		(void) serve_workers(self);

	/* A leader that is not to take part waits for a worker with room, as long as any is left. */
	while (self->open_link == NULL && !parallel_leader_participation)
	{
		if (!serve_workers(self))
			break;
		if (self->open_link == NULL)
			wait_for_workers(self);
	}

	/* A spool's query may scan a table, which is best done once. */
	if (self->open_link == NULL || chain_holds_rows(self->chain))
	{
		self->own_input.put(row, self->own_input.arg);
		return;
	}
	packet_add(&self->open_link->packet, row);
	self->shared_rows++;
	if (self->open_link->packet.len >= PACKET_BYTES)
		(void) serve_workers(self);
}

static bool
workers_would_pay(const Exchange *self)
{
	double row_us = self->timed_us / (double) self->timed_rows;

	return row_us >= LEAST_ROW_US && row_us * (double) self->rows >= LEAST_DONE_US &&
		   row_us * Max(self->expected_rows - (double) self->rows, 0) >= LEAST_LEFT_US;
}

/* Run one row through the leader's chain and time it.  Then launch workers if they would pay. */
static void
time_row(Exchange *self, TupleTableSlot *row)
{
	self->is_timing_row = true;
	self->row_us = -clock_us();
	self->own_input.put(row, self->own_input.arg);
	self->row_us += clock_us();
	self->is_timing_row = false;
	self->timed_us += Min(Max(self->row_us, 0), LONGEST_ROW_US);
	self->timed_rows++;

	if (!workers_would_pay(self))
		return;
	if (chain_holds_rows(self->chain) || !job_is_possible(self->joiner, &self->plan))
		self->phase = PHASE_ALONE;
	else
	{
		launch_workers(self);
		self->phase = PHASE_SHARING;
	}
}

static void
take_row(TupleTableSlot *row, void *arg)
{
	Exchange *self = arg;

	self->rows++;
	if (self->phase == PHASE_SHARING)
		share_row(self, row);
	else if (self->phase == PHASE_TIMING &&
			 (self->rows % ROWS_PER_LOOK == 0 || LEAST_ROWS < ROWS_PER_LOOK))
		time_row(self, row);
	else
		self->own_input.put(row, self->own_input.arg);
}

/* As chain_begin(), for about so many rows of the driver. */
Exchange *
exchange_begin(Joiner *joiner, const ChainPlan *plan, double rows, RowSink output)
{
	Exchange *self = MemoryContextAlloc(joiner->context, sizeof(Exchange));

	*self = (Exchange){joiner, *plan, .output = output, .expected_rows = rows};

	/* The steps of a recursion's loop run between writes to its state. */
	if (rows >= LEAST_ROWS && max_parallel_workers_per_gather > 0 && output.only_collects &&
		joiner->step->loop == NULL)
	{
		/* Workers must see the state that was written, and parallel mode changes no snapshot. */
		snapshot_push_current();
		self->may_share = true;
		self->phase = PHASE_TIMING;
		output = (RowSink){take_own_result, self, true};
	}
	else
		self->phase = PHASE_ALONE;
	self->chain = chain_begin(joiner, plan, output);
	self->own_input = chain_input(self->chain);
	return self;
}

/* Return the sink that takes the driver's weighted rows. */
RowSink
exchange_input(Exchange *exchange)
{
	if (exchange->phase == PHASE_ALONE)
		return exchange->own_input;
	return (RowSink){take_row, exchange, true};
}

/* Send the last rows, and take all results. */
static void
finish_workers(Exchange *self)
{
	for (;;)
	{
		bool has_workers = false;

		for (int i = 0; i < self->link_count; i++)
		{
			WorkerLink *link = &self->links[i];

			if (link->packet.len > 0)
				send_rows(link);
			if (link->packet.len == 0 && link->rows != NULL)
			{
				shm_mq_detach(link->rows);
				link->rows = NULL;
			}
			receive_results(self, link);
			has_workers |= link->results != NULL;
		}
		if (!has_workers)
			break;
		wait_for_workers(self);
	}

	WaitForParallelWorkersToFinish(self->parallel);
	job_collect_reports(self->parallel, self->joiner->pass);
	elog(DEBUG1,
		 "dlt gave %d parallel workers " INT64_FORMAT " of " INT64_FORMAT " rows of step %d",
		 self->link_count, self->shared_rows, self->rows, self->joiner->step->number + 1);
}

/* As chain_end(). */
void
exchange_end(Exchange *exchange)
{
	if (exchange->phase == PHASE_SHARING)
		finish_workers(exchange);

	/* The chain's end adds to the counts in shared memory. */
	chain_end(exchange->chain);
	if (exchange->phase == PHASE_SHARING)
	{
		exchange->joiner->shared_fetches = NULL;
		DestroyParallelContext(exchange->parallel);
		ExitParallelMode();
	}
	if (exchange->may_share)
		PopActiveSnapshot();
}
