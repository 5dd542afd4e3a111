/*
 * Waking a database's scheduler, when the transaction that has news for it commits.
 *
 * By then the commit is visible to new snapshots, and nothing may fail any more.  Waking it for
 * nothing does no harm, so subtransactions that roll back are of no concern.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "utils/timestamp.h"

#include "shmem/activity.h"
#include "shmem/shared_state.h"
#include "shmem/wake.h"
#include "util/task.h"

#define RESTART_SECONDS 1

static SharedState *shared = NULL; /* set while the transaction has news */
static News pending;
static bool summons = false;

static void
add_source(News *news, int32 source_id)
{
	for (int i = 0; i < Min(news->source_count, MAX_WAKES); i++)
	{
		if (news->sources[i] == source_id)
			return;
	}
	if (news->source_count < MAX_WAKES)
		news->sources[news->source_count] = source_id;
	news->source_count = Min(news->source_count + 1, MAX_WAKES + 1);
}

void
wake_for_source(int32 source_id)
{
	shared = shared_state_try_get();
	add_source(&pending, source_id);
}

void
wake_for_definitions(void)
{
	shared = shared_state_try_get();
	pending.has_definitions = true;
}

/* The same, and start a scheduler if there is none. */
void
wake_or_summon(void)
{
	activity_prepare();
	shared = shared_state_get();
	pending.has_definitions = summons = true;
}

/* Will this transaction start a scheduler when it commits? */
bool
wake_will_summon(void)
{
	return summons;
}

/*
 * Register a scheduler for the database.  Returns false if no background worker slot is free.  The
 * server restarts it if it fails, and after a crash.  Of two for one database, the second exits.
 * The handle may be NULL.
 */
bool
scheduler_launch(Oid database, BackgroundWorkerHandle **handle)
{
	BackgroundWorker worker = task_describe("dlt scheduler", "dlt_scheduler_main");

	worker.bgw_restart_time = RESTART_SECONDS;
	worker.bgw_main_arg = ObjectIdGetDatum(database);
	activity_set_launch(database, true);
	if (RegisterDynamicBackgroundWorker(&worker, handle))
		return true;
	activity_set_launch(database, false);
	return false;
}

static void
set_due(SharedState *shared, TimestampTz now)
{
	SchedulerSlot *slot;

	SpinLockAcquire(&shared->mutex);
	if (shared->has_launcher && (slot = scheduler_slot_find(shared, MyDatabaseId, true)) != NULL)
		slot->due_at = now;
	SpinLockRelease(&shared->mutex);
}

/* See that this database has a scheduler.  False if that must wait for a slot. */
bool
scheduler_summon(void)
{
	SharedState *shared = shared_state_get();
	bool is_there = false;
	SchedulerSlot *slot;

	SpinLockAcquire(&shared->mutex);
	if ((slot = scheduler_slot_find(shared, MyDatabaseId, false)) != NULL)
	{
		is_there = slot->pid != 0;
		slot->has_failed = false;
	}
	SpinLockRelease(&shared->mutex);
	if (is_there || scheduler_launch(MyDatabaseId, NULL))
		return true;
	set_due(shared, GetCurrentTimestamp());
	return false;
}

/* Merge the pending news into the slot of this database's scheduler, and set its latch. */
static void
deliver_news(void)
{
	Latch *latch = NULL;
	SchedulerSlot *slot;

	/* A scheduler claims its slot before its first snapshot. */
	pg_memory_barrier();
	if (shared->schedulers_in_use == 0)
		return;
	SpinLockAcquire(&shared->mutex);
	slot = scheduler_slot_find(shared, MyDatabaseId, false);
	if (slot != NULL && (slot->is_listening || pending.has_definitions))
	{
		slot->news.has_definitions |= pending.has_definitions;
		slot->news.has_prepared |= pending.has_prepared;
		for (int i = 0; i < Min(pending.source_count, MAX_WAKES); i++)
			add_source(&slot->news, pending.sources[i]);
		slot->news.source_count = Max(slot->news.source_count, pending.source_count);
		latch = slot->latch;
	}
	SpinLockRelease(&shared->mutex);
	if (latch != NULL)
		SetLatch(latch);
}

/* Like wake_for_source(), outside any transaction. */
void
wake_at_once(int32 source_id)
{
	wake_for_source(source_id);
	if (shared != NULL)
		deliver_news();
	shared = NULL;
	pending = (News){0};
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_PREPARE && summons)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot prepare a transaction that has declared or started a pipeline"),
				errhint("Do that in a transaction of its own."));
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_PREPARE && event != XACT_EVENT_ABORT)
		return;
	pending.has_prepared = event == XACT_EVENT_PREPARE;
	if (shared != NULL && event != XACT_EVENT_ABORT)
		deliver_news();
	if (summons && event == XACT_EVENT_COMMIT && !scheduler_summon())
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("the pipeline is waiting for a free background worker slot"),
				errhint(NO_SLOT_HINT));
	shared = NULL;
	pending = (News){0};
	summons = false;
}

void
wake_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
}
