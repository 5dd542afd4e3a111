/*
 * What our background processes share, and one-off work in one.
 *
 * A task is for what must outlive the caller's transaction, must not delay it, or must not keep its
 * locks for as long.  It needs no preloading.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/sinval.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "util/errors.h"
#include "util/extension.h"
#include "util/task.h"

typedef struct Task
{
	Oid database;
	char function[NAMEDATALEN];
	char argument[FLEXIBLE_ARRAY_MEMBER];
} Task;

static MemoryContext outer_context = NULL; /* of the caller of task_begin_transaction() */

PGDLLEXPORT void dlt_task_main(Datum handle);

/* Describe a background worker that is never restarted, and does not run during recovery. */
BackgroundWorker
task_describe(const char *title, const char *function)
{
	BackgroundWorker worker = {0};

	worker.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
	worker.bgw_start_time = BgWorkerStart_RecoveryFinished;
	worker.bgw_restart_time = BGW_NEVER_RESTART;
	strlcpy(worker.bgw_library_name, DLT_LIBRARY, sizeof(worker.bgw_library_name));
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	strlcpy(worker.bgw_name, title, BGW_MAXLEN);
	strlcpy(worker.bgw_type, title, BGW_MAXLEN);
	return worker;
}

/* Connect a worker as a superuser, with settings that the database's owner cannot override. */
void
task_connect(Oid database)
{
	static const char *const settings[][2] = {
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"lock_timeout", "0"},
		{"search_path", "pg_catalog, pg_temp"},
		{"transaction_timeout", "0"}, /* from 17 on */
	};

	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	for (size_t i = 0; i < lengthof(settings); i++)
	{
		if (GetConfigOption(settings[i][0], true, false) != NULL)
			SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
	}
	pgstat_report_appname(MyBgworkerEntry->bgw_name);
}

/* Set a short lock_timeout, so that we fail before a deadlock can pick a user's statement. */
void
task_give_way_to_locks(void)
{
	SetConfigOption("lock_timeout", "500ms", PGC_SUSET, PGC_S_OVERRIDE);
}

/* Start a transaction with a snapshot.  Its memory context is current until task_commit(). */
void
task_begin_transaction(void)
{
	outer_context = CurrentMemoryContext;
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
}

void
task_commit(void)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(outer_context);
}

/* Do work that has transactions of its own.  If it fails, roll back and return the error. */
ErrorData *
task_try(void (*work)(void *), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		work(arg);
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	return error;
}

void
task_wait(long milliseconds)
{
	task_wait_for_socket(milliseconds, PGINVALID_SOCKET);
}

/*
 * Wait for the latch, or for the socket if there is one, outside any transaction.  As in an idle
 * session, a cancel does nothing.
 */
void
task_wait_for_socket(long milliseconds, pgsocket socket)
{
	MemoryContext context = CurrentMemoryContext;
	int events = WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;

	(void) pgstat_report_stat(false);
	if (socket == PGINVALID_SOCKET)
		(void) WaitLatch(MyLatch, events, milliseconds, PG_WAIT_EXTENSION);
	else
		(void) WaitLatchOrSocket(MyLatch, events | WL_SOCKET_READABLE, socket, milliseconds,
								 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	QueryCancelPending = false;
	CHECK_FOR_INTERRUPTS();
	if (catchupInterruptPending)
		ProcessCatchupInterrupt();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	MemoryContextSwitchTo(context);
}

/*
 * Start a worker for a task, passing the argument in a pinned DSM segment that the worker unpins.
 * If the caller asks for the handle, its latch is set when the worker ends.
 */
static bool
launch(const char *title, const char *function, const char *argument,
	   BackgroundWorkerHandle **worker_handle)
{
	size_t length = strlen(argument) + 1;
	BackgroundWorker worker = task_describe(title, "dlt_task_main");
	dsm_segment *segment;
	dsm_handle handle;
	Task *task;

	if (!IsUnderPostmaster)
		return false;
	segment = dsm_create(offsetof(Task, argument) + length, DSM_CREATE_NULL_IF_MAXSEGMENTS);
	if (segment == NULL)
		return false;
	task = dsm_segment_address(segment);
	task->database = MyDatabaseId;
	strlcpy(task->function, function, NAMEDATALEN);
	memcpy(task->argument, argument, length);
	handle = dsm_segment_handle(segment);
	dsm_pin_segment(segment);
	dsm_detach(segment);

	worker.bgw_main_arg = UInt32GetDatum(handle);
	worker.bgw_notify_pid = worker_handle != NULL ? MyProcPid : 0;
	if (RegisterDynamicBackgroundWorker(&worker, worker_handle))
		return true;
	dsm_unpin_segment(handle);
	return false;
}

/*
 * Start a task, or return false if no worker is free.  This reads no catalog, so an error handler
 * may call it.
 */
bool
task_start(const char *title, const char *function, const char *argument)
{
	return launch(title, function, argument, NULL);
}

static void
stop_task(int code, Datum handle)
{
	HOLD_INTERRUPTS();
	TerminateBackgroundWorker((BackgroundWorkerHandle *) DatumGetPointer(handle));
	(void) WaitForBackgroundWorkerShutdown((BackgroundWorkerHandle *) DatumGetPointer(handle));
	RESUME_INTERRUPTS();
}

/*
 * Start a task, if a worker is free, and wait for its end.  It does not outlive this call, even on
 * an error, so it may rely on the caller's locks.  It must not wait long for one of them.
 */
void
task_run(const char *title, const char *function, const char *argument)
{
	BackgroundWorkerHandle *handle;

	if (!launch(title, function, argument, &handle))
		return;
	PG_ENSURE_ERROR_CLEANUP(stop_task, PointerGetDatum(handle));
	{
		(void) WaitForBackgroundWorkerShutdown(handle);
	}
	PG_END_ENSURE_ERROR_CLEANUP(stop_task, PointerGetDatum(handle));

	/* The wait may have swallowed a wake-up that was meant for the caller. */
	SetLatch(MyLatch);
}

/*
 * In a task, do work that can be left for another time if it meets a lock.  Its own locks hold
 * others up until commit, so that does not wait for the WAL to be flushed.
 */
void
task_do_unless_locked(void (*work)(void *), void *arg)
{
	ErrorData *error;

	SetConfigOption("lock_timeout", "200ms", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("synchronous_commit", "off", PGC_SUSET, PGC_S_OVERRIDE);
	error = attempt_anything(work, arg);
	if (error != NULL && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		ReThrowError(error);
}

void
dlt_task_main(Datum handle)
{
	dsm_segment *segment = dsm_attach(DatumGetUInt32(handle));
	Task *task;

	if (segment == NULL)
		elog(ERROR, "could not attach to the shared memory of a task");
	dsm_unpin_segment(DatumGetUInt32(handle));
	task = dsm_segment_address(segment);

	task_connect(task->database);
	task_give_way_to_locks();
	task_begin_transaction();
	if (extension_is_current())
		((TaskFunction) load_external_function(DLT_LIBRARY, task->function, true, NULL))(
			task->argument);
	task_commit();
}
