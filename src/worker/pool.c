/*
 * A scheduler's workers.
 *
 * They are started when there is work for them, serve any pipeline of the database, and are kept
 * for a while since they cache their plans.  A worker is dismissed by freeing its WorkerSlot.
 *
 * A continuous update makes one worker its "listener", which keeps its connections to the sources
 * between jobs.  Other jobs go to a listener only if no other worker is idle.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "util/compat.h"
#include "util/task.h"
#include "worker/pool.h"

/* An update finds another listener once its own has been on one job for so long. */
#define LISTENER_WAIT_MS 5000

typedef struct Worker
{
	WorkerSlot *slot;
	BackgroundWorkerHandle *handle;
	WorkerState state; /* as we last saw it; never WORKER_DONE */
	Job job;		   /* while it is working */
	TimestampTz idle_since;
	int64 listener_update_id; /* whose listener it is, or 0 */
} Worker;

static List *workers = NIL;

static WorkerSlot *
take_slot(void)
{
	SharedState *shared = shared_state_get();
	WorkerSlot *slot = NULL;

	SpinLockAcquire(&shared->mutex);
	for (int i = 0; slot == NULL && i < MAX_WORKER_SLOTS; i++)
	{
		if (shared->workers[i].state == WORKER_FREE)
			slot = &shared->workers[i];
	}
	if (slot != NULL)
		*slot = (WorkerSlot){WORKER_STARTING, MyDatabaseId, ++shared->last_ticket,
							 .scheduler_latch = MyLatch};
	SpinLockRelease(&shared->mutex);
	return slot;
}

static void
free_slot(WorkerSlot *slot)
{
	SharedState *shared = shared_state_get();

	SpinLockAcquire(&shared->mutex);
	*slot = (WorkerSlot){WORKER_FREE};
	SpinLockRelease(&shared->mutex);
}

/* Start one more worker.  Returns false if no WorkerSlot or background worker slot is free. */
bool
pool_grow(void)
{
	BackgroundWorker process = task_describe("dlt worker", "dlt_worker_main");
	Worker worker = {take_slot(), .state = WORKER_STARTING};
	MemoryContext previous;
	bool is_started;

	if (worker.slot == NULL)
		return false;
	process.bgw_main_arg = UInt64GetDatum(((uint64) worker.slot->ticket << 32) |
										  (worker.slot - shared_state_get()->workers));
	process.bgw_notify_pid = MyProcPid;
	memcpy(process.bgw_extra, &MyDatabaseId, sizeof(Oid));
	previous = MemoryContextSwitchTo(TopMemoryContext);
	is_started = RegisterDynamicBackgroundWorker(&process, &worker.handle);
	if (is_started)
		workers = lappend(workers, memcpy(palloc(sizeof(Worker)), &worker, sizeof(Worker)));
	else
		free_slot(worker.slot);
	MemoryContextSwitchTo(previous);
	return is_started;
}

static void
dismiss(Worker *worker)
{
	free_slot(worker->slot);
	TerminateBackgroundWorker(worker->handle);
	workers = list_delete_ptr(workers, worker);
	pfree(worker->handle);
	pfree(worker);
}

bool
pool_is_empty(void)
{
	return workers == NIL;
}

int
pool_count(WorkerState state)
{
	int count = 0;

	foreach_ptr(Worker, worker, workers)
		count += worker->state == state;
	return count;
}

int
pool_count_jobs(int64 update_id)
{
	int count = 0;

	foreach_ptr(Worker, worker, workers)
		count += worker->state == WORKER_WORKING && worker->job.update_id == update_id;
	return count;
}

/* Must a job wait, because its dataset is being refreshed or its listener is busy? */
bool
pool_holds_up(int32 dataset_id, int64 listener_update_id)
{
	foreach_ptr(Worker, worker, workers)
	{
		if (worker->state != WORKER_WORKING)
			continue;
		if (worker->job.dataset_ids[0] == dataset_id ||
			(listener_update_id != 0 && worker->listener_update_id == listener_update_id &&
			 !TimestampDifferenceExceeds(worker->job.started_at, GetCurrentTimestamp(),
										 LISTENER_WAIT_MS)))
			return true;
	}
	return false;
}

/* Choose an idle worker: the job's listener, or else the oldest, so that newer ones can exit. */
static Worker *
choose_worker(const Job *job)
{
	Worker *chosen = NULL;

	foreach_ptr(Worker, worker, workers)
	{
		if (worker->state != WORKER_IDLE)
			continue;
		if (job->stays_connected && worker->listener_update_id == job->update_id)
			return worker;
		if (chosen == NULL || (chosen->listener_update_id != 0 && worker->listener_update_id == 0))
			chosen = worker;
	}
	if (chosen == NULL)
		elog(ERROR, "no worker is idle");
	return chosen;
}

/* Hand the job to an idle worker, of which there must be one. */
void
pool_assign(const Job *job)
{
	SharedState *shared = shared_state_get();
	Worker *chosen = choose_worker(job);
	Latch *latch;

	if (job->stays_connected)
	{
		foreach_ptr(Worker, worker, workers)
		{
			if (worker == chosen || worker->listener_update_id == job->update_id)
				worker->listener_update_id = worker == chosen ? job->update_id : 0;
		}
	}
	chosen->job = *job;
	SpinLockAcquire(&shared->mutex);
	chosen->slot->job = *job;
	chosen->slot->state = chosen->state = WORKER_WORKING;
	latch = chosen->slot->latch;
	SpinLockRelease(&shared->mutex);
	SetLatch(latch);
}

/* Read the worker's state from its slot.  If it has finished a job, set *job and return true. */
static bool
poll_worker(Worker *worker, Job *job)
{
	SharedState *shared = shared_state_get();
	bool is_done;
	bool was_idle = worker->state == WORKER_IDLE;

	SpinLockAcquire(&shared->mutex);
	is_done = worker->slot->state == WORKER_DONE;
	if (is_done)
	{
		*job = worker->slot->job;
		worker->slot->state = WORKER_IDLE;
	}
	worker->state = worker->slot->state;
	SpinLockRelease(&shared->mutex);
	if (!was_idle)
		worker->idle_since = GetCurrentTimestamp();
	return is_done;
}

/* Give a job that has ended, or been lost with its worker.  False if there is none. */
bool
pool_collect(Job *job)
{
	for (int i = list_length(workers) - 1; i >= 0; i--)
	{
		Worker *worker = list_nth(workers, i);
		pid_t pid;
		bool is_gone = GetBackgroundWorkerPid(worker->handle, &pid) == BGWH_STOPPED;
		bool is_lost;

		if (poll_worker(worker, job))
			return true;
		if (!is_gone)
			continue;
		*job = worker->job;
		job->result = JOB_LOST;
		is_lost = worker->state == WORKER_WORKING;
		dismiss(worker);
		if (is_lost)
			return true;
	}
	return false;
}

/* End the jobs of an update.  They are not collected. */
void
pool_cancel(int64 update_id)
{
	for (int i = list_length(workers) - 1; i >= 0; i--)
	{
		Worker *worker = list_nth(workers, i);

		if (worker->state == WORKER_WORKING && worker->job.update_id == update_id)
			dismiss(worker);
	}
}

/* Dismiss the workers that have been idle for idle_ms, except the oldest "keep" workers. */
void
pool_shrink(int keep, int idle_ms)
{
	for (int i = list_length(workers) - 1; i >= keep; i--)
	{
		Worker *worker = list_nth(workers, i);

		if (worker->state == WORKER_IDLE &&
			TimestampDifferenceExceeds(worker->idle_since, GetCurrentTimestamp(), idle_ms))
			dismiss(worker);
	}
}

void
pool_dismiss_all(void)
{
	while (workers != NIL)
		dismiss(llast(workers));
}
