/*
 * One-off work in a background worker, for what must outlive the caller's transaction or must
 * not delay it.  Nobody waits for a task.  It needs no preloading.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/extension.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/dsm.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "util/task.h"

#define LIBRARY "$libdir/dlt"

typedef struct Task
{
	Oid database;
	char function[NAMEDATALEN];
	char argument[FLEXIBLE_ARRAY_MEMBER];
} Task;

PGDLLEXPORT void dlt_task_main(Datum handle);

/* False if no worker is free.  This reads no catalog, so an error handler may call it. */
bool
task_start(const char *title, const char *function, const char *argument)
{
	size_t length = strlen(argument) + 1;
	BackgroundWorker worker = {0};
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

	worker.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
	worker.bgw_start_time = BgWorkerStart_RecoveryFinished;
	worker.bgw_restart_time = BGW_NEVER_RESTART;
	worker.bgw_main_arg = UInt32GetDatum(handle);
	strlcpy(worker.bgw_library_name, LIBRARY, sizeof(worker.bgw_library_name));
	strlcpy(worker.bgw_function_name, "dlt_task_main", BGW_MAXLEN);
	strlcpy(worker.bgw_name, title, BGW_MAXLEN);
	strlcpy(worker.bgw_type, title, BGW_MAXLEN);
	if (RegisterDynamicBackgroundWorker(&worker, NULL))
		return true;
	dsm_unpin_segment(handle);
	return false;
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

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(task->database, InvalidOid, 0);

	/* Give way before a deadlock could make a user's statement its victim. */
	SetConfigOption("lock_timeout", "500ms", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_read_only", "off", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("search_path", "pg_catalog, pg_temp", PGC_SUSET, PGC_S_OVERRIDE);

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	if (OidIsValid(get_extension_oid("dlt", true)))
		((TaskFunction) load_external_function(LIBRARY, task->function, true, NULL))(
			task->argument);
	PopActiveSnapshot();
	CommitTransactionCommand();
}
