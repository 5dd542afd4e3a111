/*
 * A scheduler's slot in shared memory: its claim to its database, and where it gets its news.
 *
 * A scheduler that fails is started again by the server.  That would never end once its database
 * has been dropped, so one that could not connect leaves word, and the next gives up.
 *
 * Schedulers could fill every background worker slot and leave none for a worker.  So while one is
 * waiting for a slot, the others give up theirs, one at a time, and the launcher brings them back.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "worker/pool.h"
#include "worker/scheduler_slot.h"

/* Long enough for a slot that was given up to be taken. */
#define YIELD_GAP_MS 300

static SchedulerSlot *slot = NULL;
static bool is_connected = false;

/* The caller holds the mutex. */
static void
vacate(SharedState *shared, TimestampTz due_at, bool has_failed)
{
	if (due_at == 0 && !has_failed)
		scheduler_slot_free(shared, slot);
	else
		*slot = (SchedulerSlot){slot->database, .has_failed = has_failed, .due_at = due_at};
	slot = NULL;
}

static void
at_exit(int code, Datum arg)
{
	SharedState *shared = shared_state_get();

	pool_dismiss_all();
	SpinLockAcquire(&shared->mutex);
	if (slot != NULL)
		vacate(shared, 0, !is_connected);
	SpinLockRelease(&shared->mutex);
}

/* False if the database has a scheduler already, or is not to have one. */
bool
scheduler_slot_claim(Oid database)
{
	SharedState *shared = shared_state_get();
	SchedulerSlot *found;

	before_shmem_exit(at_exit, 0);
	SpinLockAcquire(&shared->mutex);
	found = scheduler_slot_find(shared, database, true);
	if (found != NULL && found->has_failed)
		scheduler_slot_free(shared, found);
	else if (found != NULL && found->pid == 0)
	{
		*found = (SchedulerSlot){database, MyProcPid, MyLatch};
		slot = found;
	}
	SpinLockRelease(&shared->mutex);
	if (found == NULL)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("cannot run pipelines in more than %d databases", MAX_SCHEDULER_SLOTS));
	return slot != NULL;
}

void
scheduler_slot_note_connected(void)
{
	is_connected = true;
}

/* Start listening before taking any snapshot that the news is to add to. */
void
scheduler_slot_set_state(bool is_serving, bool is_listening)
{
	SharedState *shared = shared_state_get();

	SpinLockAcquire(&shared->mutex);
	slot->is_serving = is_serving;
	slot->is_listening = is_listening;
	SpinLockRelease(&shared->mutex);
}

News
scheduler_slot_take_news(void)
{
	SharedState *shared = shared_state_get();
	News news;

	SpinLockAcquire(&shared->mutex);
	news = slot->news;
	slot->news = (News){0};
	SpinLockRelease(&shared->mutex);
	return news;
}

/*
 * Release the slot, to be started again at due_at unless that is 0.  Returns false if definitions
 * have changed meanwhile, or if there is no launcher to start us then.
 */
bool
scheduler_slot_try_leave(TimestampTz due_at)
{
	SharedState *shared = shared_state_get();
	bool may_leave;

	SpinLockAcquire(&shared->mutex);
	may_leave = !slot->news.has_definitions && (due_at == 0 || shared->has_launcher);
	if (may_leave)
		vacate(shared, due_at, false);
	SpinLockRelease(&shared->mutex);
	return may_leave;
}

void
scheduler_slot_set_starving(bool is_starving)
{
	SharedState *shared = shared_state_get();

	SpinLockAcquire(&shared->mutex);
	slot->is_starving = is_starving;
	SpinLockRelease(&shared->mutex);
}

/* Is another database waiting for a slot that it needs more than this one? */
bool
scheduler_slot_is_crowded(void)
{
	SharedState *shared = shared_state_get();
	bool is_crowded;

	SpinLockAcquire(&shared->mutex);
	is_crowded = shared_state_has_starving(shared, slot) ||
				 (shared->launcher_wants_slot && !slot->is_starving);
	SpinLockRelease(&shared->mutex);
	return is_crowded;
}

/* Leave for now, to come back when due.  False without a launcher, or if another has just left. */
bool
scheduler_slot_try_yield(TimestampTz now, TimestampTz due_at)
{
	SharedState *shared = shared_state_get();
	bool may_yield;

	SpinLockAcquire(&shared->mutex);
	may_yield = shared->has_launcher && !slot->news.has_definitions &&
				now >= TimestampTzPlusMilliseconds(shared->yielded_at, YIELD_GAP_MS);
	if (may_yield)
	{
		shared->yielded_at = now;
		vacate(shared, due_at, false);
	}
	SpinLockRelease(&shared->mutex);
	return may_yield;
}
