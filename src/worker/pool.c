/*
 * A scheduler's workers.
 *
 * They are started when there is work for them, serve any pipeline of the database, and are kept
 * for a while since they cache their plans.  A worker is dismissed by taking its seat away.
 *
 * A continuous update has one of them for its Kafka worker, which keeps its connections between
 * jobs.  Other jobs go to that one last.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "util/compat.h"
#include "util/task.h"
#include "worker/pool.h"

/* An update finds another Kafka worker once its own has been on one job for so long. */
#define KAFKA_WORKER_WAIT_MS 5000

typedef struct Member
{
	Seat *seat;
	BackgroundWorkerHandle *handle;
	SeatState state; /* as we last saw it; never SEAT_DONE */
	Job job;		 /* while it is working */
	TimestampTz idle_since;
	int64 kafka_update_id; /* whose Kafka worker it is, or 0 */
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

/* Must a job wait, because its dataset is being refreshed or its Kafka worker is busy? */
bool
pool_holds_up(int32 dataset_id, int64 kafka_update_id)
{
	foreach_ptr(Member, member, members)
	{
		if (member->state != SEAT_WORKING)
			continue;
		if (member->job.dataset_ids[0] == dataset_id ||
			(kafka_update_id != 0 && member->kafka_update_id == kafka_update_id &&
			 !TimestampDifferenceExceeds(member->job.started_at, GetCurrentTimestamp(),
										 KAFKA_WORKER_WAIT_MS)))
			return true;
	}
	return false;
}

/* The oldest goes first, so that the others can be let go. */
static Member *
choose_member(const Job *job)
{
	Member *chosen = NULL;

	foreach_ptr(Member, member, members)
	{
		if (member->state != SEAT_IDLE)
			continue;
		if (job->follows_kafka && member->kafka_update_id == job->update_id)
			return member;
		if (chosen == NULL || (chosen->kafka_update_id != 0 && member->kafka_update_id == 0))
			chosen = member;
	}
	if (chosen == NULL)
		elog(ERROR, "no worker is idle");
	return chosen;
}

/* There must be an idle worker. */
void
pool_assign(const Job *job)
{
	Board *board = board_get();
	Member *chosen = choose_member(job);
	Latch *latch;

	foreach_ptr(Member, member, job->follows_kafka ? members : NIL)
	{
		if (member == chosen || member->kafka_update_id == job->update_id)
			member->kafka_update_id = member == chosen ? job->update_id : 0;
	}
	chosen->job = *job;
	SpinLockAcquire(&board->mutex);
	chosen->seat->job = *job;
	chosen->seat->state = chosen->state = SEAT_WORKING;
	latch = chosen->seat->latch;
	SpinLockRelease(&board->mutex);
	SetLatch(latch);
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
