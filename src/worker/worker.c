/*
 * A worker: a process that runs the jobs which its scheduler puts in its slot.
 *
 * It is connected as a superuser, like autovacuum, and runs each flow as its owner in a restricted
 * operation.  Between jobs it tells the scheduler of the news that its connections bring.  It ends
 * when it loses its slot.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "utils/memutils.h"

#include "shmem/wake.h"
#include "source/source.h"
#include "util/task.h"
#include "worker/job.h"

#define CHECK_SLOT_MS 1000

PGDLLEXPORT void dlt_worker_main(Datum argument);

/*
 * Become idle, with the last job's outcome if there is one, or else take a job if there is one.
 * Returns the slot's state, which is WORKER_FREE if it is no longer ours.
 */
static WorkerState
visit_slot(WorkerSlot *slot, uint32 ticket, Job *job, bool is_done)
{
	SharedState *shared = shared_state_get();
	Latch *scheduler = NULL;
	WorkerState state;

	SpinLockAcquire(&shared->mutex);
	state = slot->ticket == ticket ? slot->state : WORKER_FREE;
	if (state == WORKER_STARTING || (state == WORKER_WORKING && is_done))
	{
		slot->state = state = is_done ? WORKER_DONE : WORKER_IDLE;
		slot->pid = MyProcPid;
		slot->latch = MyLatch;
		slot->job = *job;
		scheduler = slot->scheduler_latch;
	}
	else if (state == WORKER_WORKING)
		*job = slot->job;
	SpinLockRelease(&shared->mutex);
	if (scheduler != NULL)
		SetLatch(scheduler);
	return state;
}

/* The argument has the slot's ticket in its upper 32 bits, and the slot's index in the lower. */
void
dlt_worker_main(Datum argument)
{
	WorkerSlot *slot = &shared_state_get()->workers[(uint32) DatumGetUInt64(argument)];
	uint32 ticket = (uint32) (DatumGetUInt64(argument) >> 32);
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "dlt job", ALLOCSET_DEFAULT_SIZES);
	Job job = {0};
	WorkerState state;
	Oid database;

	memcpy(&database, MyBgworkerEntry->bgw_extra, sizeof(Oid));
	task_connect(database);
	while ((state = visit_slot(slot, ticket, &job, false)) != WORKER_FREE)
	{
		if (state != WORKER_WORKING)
		{
			pgstat_report_activity(STATE_IDLE, NULL);
			MemoryContextSwitchTo(context);
			task_wait_for_socket(CHECK_SLOT_MS, sources_rest(wake_at_once));
			MemoryContextReset(context);
			continue;
		}
		MemoryContextSwitchTo(context);
		job_run(&job);
		MemoryContextReset(context);
		(void) visit_slot(slot, ticket, &job, true);
	}
}
