/*
 * A scheduler's workers.
 *
 * They are started when there is work for them, serve any pipeline of the database, and are kept
 * for a while since they cache their plans.  A worker is dismissed by taking its seat away.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "util/compat.h"
#include "util/task.h"
#include "worker/pool.h"

typedef struct Member
{
	Seat *seat;
	BackgroundWorkerHandle *handle;
	SeatState state; /* as we last saw it; never SEAT_DONE */
	Job job;		 /* while it is working */
	TimestampTz idle_since;
} Member;

static List *members = NIL;

static Seat *
take_seat(void)
{
	Board *board = board_get();
	Seat *seat = NULL;

	SpinLockAcquire(&board->mutex);
	for (int i = 0; seat == NULL && i < MAX_SEATS; i++)
		seat = board->seats[i].state == SEAT_FREE ? &board->seats[i] : NULL;
	if (seat != NULL)
		*seat =
			(Seat){SEAT_STARTING, MyDatabaseId, ++board->last_ticket, .scheduler_latch = MyLatch};
	SpinLockRelease(&board->mutex);
	return seat;
}

static void
free_seat(Seat *seat)
{
	Board *board = board_get();

	SpinLockAcquire(&board->mutex);
	*seat = (Seat){SEAT_FREE};
	SpinLockRelease(&board->mutex);
}

/* Start one more.  False if there is no slot. */
bool
pool_grow(void)
{
	BackgroundWorker worker = task_describe("dlt worker", "dlt_worker_main");
	Member member = {take_seat(), .state = SEAT_STARTING};
	MemoryContext previous;
	bool is_started;

	if (member.seat == NULL)
		return false;
	worker.bgw_main_arg =
		UInt64GetDatum(((uint64) member.seat->ticket << 32) | (member.seat - board_get()->seats));
	worker.bgw_notify_pid = MyProcPid;
	memcpy(worker.bgw_extra, &MyDatabaseId, sizeof(Oid));
	previous = MemoryContextSwitchTo(TopMemoryContext);
	if ((is_started = RegisterDynamicBackgroundWorker(&worker, &member.handle)))
		members = lappend(members, memcpy(palloc(sizeof(Member)), &member, sizeof(Member)));
	else
		free_seat(member.seat);
	MemoryContextSwitchTo(previous);
	return is_started;
}

static void
dismiss(Member *member)
{
	free_seat(member->seat);
	TerminateBackgroundWorker(member->handle);
	members = list_delete_ptr(members, member);
	pfree(member->handle);
	pfree(member);
}

bool
pool_is_empty(void)
{
	return members == NIL;
}

int
pool_count(SeatState state)
{
	int count = 0;

	foreach_ptr(Member, member, members)
		count += member->state == state;
	return count;
}

int
pool_count_jobs(int64 update_id)
{
	int count = 0;

	foreach_ptr(Member, member, members)
		count += member->state == SEAT_WORKING && member->job.update_id == update_id;
	return count;
}

/* Is it being refreshed, for any update? */
bool
pool_has_dataset(int32 dataset_id)
{
	foreach_ptr(Member, member, members)
	{
		if (member->state == SEAT_WORKING && member->job.dataset_id == dataset_id)
			return true;
	}
	return false;
}

/* There must be an idle worker.  The oldest goes first, so that the others can be let go. */
void
pool_assign(const Job *job)
{
	Board *board = board_get();

	foreach_ptr(Member, member, members)
	{
		Latch *latch;

		if (member->state != SEAT_IDLE)
			continue;
		member->job = *job;
		SpinLockAcquire(&board->mutex);
		member->seat->job = *job;
		member->seat->state = member->state = SEAT_WORKING;
		latch = member->seat->latch;
		SpinLockRelease(&board->mutex);
		SetLatch(latch);
		return;
	}
}

/* Returns whether it has finished a job, which is then given. */
static bool
look_at_seat(Member *member, Job *job)
{
	Board *board = board_get();
	bool is_done;
	bool was_idle = member->state == SEAT_IDLE;

	SpinLockAcquire(&board->mutex);
	if ((is_done = member->seat->state == SEAT_DONE))
	{
		*job = member->seat->job;
		member->seat->state = SEAT_IDLE;
	}
	member->state = member->seat->state;
	SpinLockRelease(&board->mutex);
	if (!was_idle)
		member->idle_since = GetCurrentTimestamp();
	return is_done;
}

/* Give a job that has ended, or been lost with its worker.  False if there is none. */
bool
pool_collect(Job *job)
{
	for (int i = list_length(members) - 1; i >= 0; i--)
	{
		Member *member = list_nth(members, i);
		pid_t pid;
		bool is_gone = GetBackgroundWorkerPid(member->handle, &pid) == BGWH_STOPPED;
		bool is_lost;

		if (look_at_seat(member, job))
			return true;
		if (!is_gone)
			continue;
		*job = member->job;
		job->result = JOB_LOST;
		is_lost = member->state == SEAT_WORKING;
		dismiss(member);
		if (is_lost)
			return true;
	}
	return false;
}

/* End the jobs of an update.  They are not collected. */
void
pool_cancel(int64 update_id)
{
	for (int i = list_length(members) - 1; i >= 0; i--)
	{
		Member *member = list_nth(members, i);

		if (member->state == SEAT_WORKING && member->job.update_id == update_id)
			dismiss(member);
	}
}

/* Let go of those that have been idle for so long, but for the first so many. */
void
pool_shrink(int keep, int idle_ms)
{
	for (int i = list_length(members) - 1; i >= keep; i--)
	{
		Member *member = list_nth(members, i);

		if (member->state == SEAT_IDLE &&
			TimestampDifferenceExceeds(member->idle_since, GetCurrentTimestamp(), idle_ms))
			dismiss(member);
	}
}

void
pool_dismiss_all(void)
{
	while (members != NIL)
		dismiss(llast(members));
}
