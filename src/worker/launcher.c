/*
 * The launcher: the process that starts schedulers when nobody else would.
 *
 * It exists only if the library is preloaded, and starts when recovery has ended, so a standby has
 * none until it is promoted.  It cannot see into databases.  So it sends a scheduler to each, which
 * leaves at once if it finds nothing to do, or with word of when a schedule will need it again.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "shmem/shared_state.h"
#include "shmem/wake.h"
#include "util/compat.h"
#include "util/task.h"
#include "worker/launcher.h"

#define RESTART_SECONDS 5
#define TICK_MS 500

/* A database that is restored or copied tells nobody of its pipelines. */
#define RESCAN_MS (5 * 60 * 1000)

/* How long a scheduler is given to look around, before the next is sent. */
#define VISIT_STEPS 200
#define VISIT_STEP_MS 5

static bool is_registered = false;

PGDLLEXPORT void dlt_launcher_main(Datum argument);

void
launcher_register(void)
{
	BackgroundWorker worker = task_describe("dlt launcher", "dlt_launcher_main");

	if (!process_shared_preload_libraries_in_progress || IsBinaryUpgrade)
		return;
	worker.bgw_restart_time = RESTART_SECONDS;
	RegisterBackgroundWorker(&worker);
	is_registered = true;
}

bool
launcher_is_registered(void)
{
	return is_registered;
}

/* Return the OIDs of the databases that accept connections, in the caller's memory context. */
static List *
list_databases(void)
{
	MemoryContext context = CurrentMemoryContext;
	List *databases = NIL;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;

	task_begin_transaction();
	MemoryContextSwitchTo(context);
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		if (database->datallowconn && !database->datistemplate &&
			!database_is_invalid_form(database))
			databases = lappend_oid(databases, database->oid);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	task_commit();
	return databases;
}

static bool
is_served(Oid database)
{
	SharedState *shared = shared_state_get();
	const SchedulerSlot *slot;
	bool result;

	SpinLockAcquire(&shared->mutex);
	slot = scheduler_slot_find(shared, database, false);
	result = slot != NULL && slot->is_serving;
	SpinLockRelease(&shared->mutex);
	return result;
}

/*
 * Record whether the launcher waits for a background worker slot.  Returns false if a scheduler is
 * waiting for one too, since that goes first.
 */
static bool
want_slot(bool wants)
{
	SharedState *shared = shared_state_get();
	bool may_take;

	SpinLockAcquire(&shared->mutex);
	shared->launcher_wants_slot = wants;
	may_take = !shared_state_has_starving(shared, NULL);
	SpinLockRelease(&shared->mutex);
	return may_take;
}

/*
 * Start a scheduler in the database unless one is serving it, and wait briefly until it finds work
 * or exits.  Returns false if no background worker slot is free.
 */
static bool
visit(Oid database)
{
	BackgroundWorkerHandle *handle;
	pid_t pid;

	if (is_served(database))
		return true;
	if (!want_slot(false) || !scheduler_launch(database, &handle))
		return false;
	for (int i = 0; i < VISIT_STEPS && !is_served(database) &&
					GetBackgroundWorkerPid(handle, &pid) != BGWH_STOPPED;
		 i++)
		task_wait(VISIT_STEP_MS);
	pfree(handle);
	return true;
}

/* Add the databases that are due, and return when the next will be, at the latest. */
static TimestampTz
take_due(List **databases, TimestampTz now)
{
	SharedState *shared = shared_state_get();
	TimestampTz next = TimestampTzPlusMilliseconds(now, TICK_MS);

	for (int i = 0; i < MAX_SCHEDULER_SLOTS; i++)
	{
		SchedulerSlot *slot = &shared->schedulers[i];
		Oid database = InvalidOid;

		SpinLockAcquire(&shared->mutex);
		if (slot->due_at > now)
			next = Min(next, slot->due_at);
		else if (slot->due_at != 0 && slot->pid == 0)
		{
			database = slot->database;
			scheduler_slot_free(shared, slot);
		}
		SpinLockRelease(&shared->mutex);
		if (OidIsValid(database))
			*databases = list_append_unique_oid(*databases, database);
	}
	return next;
}

void
dlt_launcher_main(Datum argument)
{
	SharedState *shared = shared_state_get();
	TimestampTz rescan_at = 0;
	List *waiting = NIL;
	bool has_told = false;

	/* This is never cleared: the server restarts us, and the slots keep due_at meanwhile. */
	SpinLockAcquire(&shared->mutex);
	shared->has_launcher = true;
	SpinLockRelease(&shared->mutex);
	task_connect(InvalidOid);
	for (;;)
	{
		TimestampTz now = GetCurrentTimestamp();
		TimestampTz wake_at;

		MemoryContextSwitchTo(TopMemoryContext);
		if (now >= rescan_at && waiting == NIL)
		{
			waiting = list_databases();
			rescan_at = TimestampTzPlusMilliseconds(now, RESCAN_MS);
		}
		wake_at = take_due(&waiting, now);
		while (waiting != NIL && visit(linitial_oid(waiting)))
			waiting = list_delete_first(waiting);
		if (waiting != NIL && !has_told)
			ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
					errmsg("the pipelines of dlt are waiting for a free background worker slot"),
					errhint(NO_SLOT_HINT));
		has_told = waiting != NIL;
		(void) want_slot(waiting != NIL);
		task_wait(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), wake_at));
	}
}
