/*
 * A scheduler's desk: its claim to its database, and where it gets its news.
 *
 * A scheduler that fails is started again by the server.  That would never end once its database
 * has been dropped, so one that could not connect leaves word, and the next gives up.
 *
 * Schedulers could fill every slot and leave none for a worker.  So while one is waiting for a
 * slot, the others give up theirs, one at a time, and the launcher brings them back.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "worker/desk.h"
#include "worker/pool.h"

/* Long enough for a slot that was given up to be taken. */
#define YIELD_GAP_MS 300

static Desk *desk = NULL;
static bool is_connected = false;

/* The caller holds the mutex. */
static void
vacate(Board *board, TimestampTz due_at, bool has_failed)
{
	if (due_at == 0 && !has_failed)
		board_free_desk(board, desk);
	else
		*desk = (Desk){desk->database, .has_failed = has_failed, .due_at = due_at};
	desk = NULL;
}

static void
at_exit(int code, Datum arg)
{
	Board *board = board_get();

	pool_dismiss_all();
	SpinLockAcquire(&board->mutex);
	if (desk != NULL)
		vacate(board, 0, !is_connected);
	SpinLockRelease(&board->mutex);
}

/* False if the database has a scheduler already, or is not to have one. */
bool
desk_claim(Oid database)
{
	Board *board = board_get();
	Desk *found;

	before_shmem_exit(at_exit, 0);
	SpinLockAcquire(&board->mutex);
	found = board_find_desk(board, database, true);
	if (found != NULL && found->has_failed)
		board_free_desk(board, found);
	else if (found != NULL && found->pid == 0)
	{
		*found = (Desk){database, MyProcPid, MyLatch};
		desk = found;
	}
	SpinLockRelease(&board->mutex);
	if (found == NULL)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("cannot run pipelines in more than %d databases", MAX_DESKS));
	return desk != NULL;
}

void
desk_note_connected(void)
{
	is_connected = true;
}

/* Start listening before taking any snapshot that the news is to add to. */
void
desk_set_state(bool is_serving, bool is_listening)
{
	Board *board = board_get();

	SpinLockAcquire(&board->mutex);
	desk->is_serving = is_serving;
	desk->is_listening = is_listening;
	SpinLockRelease(&board->mutex);
}

News
desk_take_news(void)
{
	Board *board = board_get();
	News news;

	SpinLockAcquire(&board->mutex);
	news = desk->news;
	desk->news = (News){0};
	SpinLockRelease(&board->mutex);
	return news;
}

/* False if there is news, or if a schedule is due at some time and no launcher would see to that.
 */
bool
desk_try_leave(TimestampTz due_at)
{
	Board *board = board_get();
	bool may_leave;

	SpinLockAcquire(&board->mutex);
	may_leave = !desk->news.has_definitions && (due_at == 0 || board->has_launcher);
	if (may_leave)
		vacate(board, due_at, false);
	SpinLockRelease(&board->mutex);
	return may_leave;
}

void
desk_set_starving(bool is_starving)
{
	Board *board = board_get();

	SpinLockAcquire(&board->mutex);
	desk->is_starving = is_starving;
	SpinLockRelease(&board->mutex);
}

/* Is another database waiting for a slot that it needs more than this one? */
bool
desk_is_crowded(void)
{
	Board *board = board_get();
	bool is_crowded;

	SpinLockAcquire(&board->mutex);
	is_crowded =
		board_has_starving(board, desk) || (board->launcher_wants_slot && !desk->is_starving);
	SpinLockRelease(&board->mutex);
	return is_crowded;
}

/* Leave for now, to come back when due.  False without a launcher, or if another has just left. */
bool
desk_try_yield(TimestampTz now, TimestampTz due_at)
{
	Board *board = board_get();
	bool may_yield;

	SpinLockAcquire(&board->mutex);
	may_yield = board->has_launcher && !desk->news.has_definitions &&
				now >= TimestampTzPlusMilliseconds(board->yielded_at, YIELD_GAP_MS);
	if (may_yield)
	{
		board->yielded_at = now;
		vacate(board, due_at, false);
	}
	SpinLockRelease(&board->mutex);
	return may_yield;
}
