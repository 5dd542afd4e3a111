/*
 * A worker: a process that runs the jobs which its scheduler puts on its seat.
 *
 * It is connected as a superuser, like autovacuum, and runs each flow as its owner in a restricted
 * operation.  Between jobs it tells the scheduler of messages that its consumers receive.  It ends
 * when it loses its seat.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "utils/memutils.h"

#include "kafka/tap.h"
#include "util/task.h"
#include "util/wake.h"
#include "worker/job.h"

#define CHECK_SEAT_MS 1000

PGDLLEXPORT void dlt_worker_main(Datum argument);

/*
 * Become idle, with the last job's outcome if there is one, or else take a job if there is one.
 * Returns the seat's state, which is SEAT_FREE if it is no longer ours.
 */
static SeatState
visit_seat(Seat *seat, uint32 ticket, Job *job, bool is_done)
{
	Board *board = board_get();
	Latch *scheduler = NULL;
	SeatState state;

	SpinLockAcquire(&board->mutex);
	state = seat->ticket == ticket ? seat->state : SEAT_FREE;
	if (state == SEAT_STARTING || (state == SEAT_WORKING && is_done))
	{
		seat->state = state = is_done ? SEAT_DONE : SEAT_IDLE;
		seat->pid = MyProcPid;
		seat->latch = MyLatch;
		seat->job = *job;
		scheduler = seat->scheduler_latch;
	}
	else if (state == SEAT_WORKING)
		*job = seat->job;
	SpinLockRelease(&board->mutex);
	if (scheduler != NULL)
		SetLatch(scheduler);
	return state;
}

/* The argument has the seat's ticket, and below that its number. */
void
dlt_worker_main(Datum argument)
{
	Seat *seat = &board_get()->seats[(uint32) DatumGetUInt64(argument)];
	uint32 ticket = (uint32) (DatumGetUInt64(argument) >> 32);
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "dlt job", ALLOCSET_DEFAULT_SIZES);
	Job job = {0};
	SeatState state;
	Oid database;

	memcpy(&database, MyBgworkerEntry->bgw_extra, sizeof(Oid));
	task_connect(database);
	while ((state = visit_seat(seat, ticket, &job, false)) != SEAT_FREE)
	{
		if (state != SEAT_WORKING)
		{
			pgstat_report_activity(STATE_IDLE, NULL);
			MemoryContextSwitchTo(context);
			taps_tell_of_news(wake_at_once);
			clients_close_unused();
			task_rest_or_read(CHECK_SEAT_MS, clients_socket());
			MemoryContextReset(context);
			continue;
		}
		MemoryContextSwitchTo(context);
		job_run(&job);
		MemoryContextReset(context);
		(void) visit_seat(seat, ticket, &job, true);
	}
}
