/*
 * Refreshing one dataset in a worker, in a transaction of its own.
 *
 * Rows and positions commit together, so a job can be lost at any point and simply run again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/event.h"
#include "ivm/view.h"
#include "pipeline/access.h"
#include "pipeline/loss.h"
#include "pipeline/plan.h"
#include "pipeline/run.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/role.h"
#include "util/slots.h"
#include "util/task.h"
#include "worker/job.h"
#include "write/partition.h"

/* A table is analyzed at once if a job changes this many rows, and this share of them. */
#define ANALYZE_ROWS 500
#define ANALYZE_SHARE 0.2

typedef struct Work
{
	Job *job;
	Update *update;
	Dataset *dataset;
	Tally tally;
} Work;

static void
name_dataset(void *arg)
{
	const Work *work = arg;

	slots_explain_error();
	if (work->dataset != NULL)
		errcontext("refresh of %s", work->dataset->name);
}

static bool
needs_polling(List *flows)
{
	foreach_ptr(FlowPlan, plan, flows)
	{
		if (plan->file_streams != NIL || plan->flow->kind == FLOW_SNAPSHOT ||
			(plan->view != NULL && view_changes_by_itself(plan->view)))
			return true;
	}
	return false;
}

/*
 * NIL if there is nothing to run any more.  This gives way before a deadlock could make a user's
 * statement its victim.
 */
static List *
lock_and_plan(Work *work, bool *is_full)
{
	int level = NewGUCNestLevel();
	Dataset *dataset;
	List *flows = NIL;

	role_set("lock_timeout", psprintf("%d", Max(DeadlockTimeout / 2, 1)));
	work->update = update_get(work->job->update_id, NULL);
	work->dataset = dataset_by_id(work->job->dataset_id);
	dataset = work->update && work->dataset && OidIsValid(work->dataset->owner) ?
				  dataset_lock(work->dataset) :
				  NULL;
	if (dataset != NULL)
	{
		pgstat_report_activity(STATE_RUNNING,
							   psprintf("refresh of %s, in update " INT64_FORMAT " of pipeline %s",
										dataset->name, work->update->id, work->update->pipeline));
		if (!has_privs_of_role(get_role_oid(work->update->role, false), dataset->owner))
			ereport(
				ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("role \"%s\" no longer owns dataset %s", work->update->role, dataset->name));
		*is_full = list_member_int(work->update->full_ids, dataset->id) &&
				   dataset->last_full_id != work->update->id && flow_list(dataset->id) != NIL;
		if (*is_full && dataset->kind == DATASET_APPEND)
			LockRelationOid(dataset->relid, ExclusiveLock);
		flows = plan_get(work->dataset = dataset, *is_full);
	}
	AtEOXact_GUC(false, level);
	return flows;
}

static void
refresh(Work *work)
{
	ErrorContextCallback callback = {error_context_stack, name_dataset, work};
	const Update *latest;
	bool is_full = false;
	List *flows;

	error_context_stack = &callback;
	plan_free_obsolete();
	flows = lock_and_plan(work, &is_full);
	if (flows != NIL)
	{
		PushActiveSnapshot(GetTransactionSnapshot());

		/* dlt.start has checked too, but a source may have lost rows since. */
		if (is_full)
			loss_check(work->dataset, flows, work->update->full_ids, work->update->allow_loss);
		run_dataset(work->update, work->dataset, flows, is_full, &work->tally);
		if (work->job->is_retry && work->update->is_continuous)
			run_note_success(work->dataset, &work->tally);
		PopActiveSnapshot();
		work->job->has_more = work->tally.has_more;
		work->job->is_polled = needs_polling(flows);

		/* What is written after dlt.stop has returned must not be taken in. */
		if ((latest = update_get(work->update->id, NULL)) == NULL || !update_is_active(latest))
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("the update has been stopped"));

		/* Then a crash could undo no more than the time of the last refresh. */
		if (strcmp(work->tally.method, "none") == 0)
			(void) set_config_option("synchronous_commit", "off", PGC_USERSET, PGC_S_SESSION,
									 GUC_ACTION_LOCAL, true, 0, false);
	}
	error_context_stack = callback.previous;
}

static void
refresh_in_transaction(void *arg)
{
	MemoryContext context = CurrentMemoryContext;

	task_begin_transaction();
	MemoryContextSwitchTo(context);
	access_set_busy(true);
	refresh(arg);
	task_commit();
}

static void
make_partitions(void *shortfall)
{
	bool has_more;

	do
	{
		task_begin_transaction();
		has_more = partitions_make_some(shortfall);
		task_commit();
	} while (has_more);
}

/* Partitions that are too many for the job's transaction get transactions of their own. */
static ErrorData *
try_refresh(Work *work)
{
	for (;;)
	{
		ErrorData *error = task_try(refresh_in_transaction, work);
		Shortfall *shortfall = partitions_take_shortfall();

		if (error == NULL || shortfall == NULL)
			return error;
		if ((error = task_try(make_partitions, shortfall)) != NULL)
			return error;
		*work = (Work){work->job};
	}
}

static void
record_failure(void *arg)
{
	const Work *work = linitial(arg);

	task_begin_transaction();
	event_add_error(work->update, work->dataset, lsecond(arg));
	task_commit();
}

static bool
is_worth_analyzing(const Work *work)
{
	int64 changes = work->tally.inserted + work->tally.updated + work->tally.deleted;
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(work->dataset->relid));
	double rows = tuple ? ((Form_pg_class) GETSTRUCT(tuple))->reltuples : 0;

	return tuple != NULL &&
		   (rows < 0 || (changes >= ANALYZE_ROWS && (double) changes >= rows * ANALYZE_SHARE));
}

/* What is downstream is about to be planned, and autovacuum would come too late for that. */
static void
analyze(void *arg)
{
	const Work *work = arg;
	SavedRole saved;

	task_begin_transaction();
	if (is_worth_analyzing(work))
	{
		role_enter(work->dataset->owner, NIL, &saved);
		ddl_run_sql("ANALYZE (SKIP_LOCKED) %s", work->dataset->name);
		role_leave(&saved);
	}
	task_commit();
}

static JobResult
result_of(const Job *job, const ErrorData *error)
{
	if (error == NULL)
		return JOB_DONE;
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		(ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK &&
		 !job->has_waited_long))
		return JOB_BUSY;
	return error->sqlerrcode == ERRCODE_QUERY_CANCELED ? JOB_CANCELLED : JOB_FAILED;
}

/* Call outside any transaction, in a memory context for this job alone. */
void
job_run(Job *job)
{
	Work work = {job};
	ErrorData *error = try_refresh(&work);

	access_set_busy(false);
	LockReleaseSession(USER_LOCKMETHOD);
	job->result = result_of(job, error);
	if (error == NULL && work.tally.inserted + work.tally.updated + work.tally.deleted > 0)
		(void) task_try(analyze, &work);
	if (error == NULL || job->result == JOB_BUSY)
		return;

	strlcpy(job->error, error->message,
			pg_mbcliplen(error->message, (int) strlen(error->message), MAX_ERROR_BYTES - 1) + 1);
	ereport(LOG, errmsg("could not refresh dataset %s in update " INT64_FORMAT ": SQLSTATE %s",
						work.dataset ? work.dataset->name : "?", job->update_id,
						unpack_sql_state(error->sqlerrcode)));
	if (work.update != NULL)
		(void) task_try(record_failure, list_make2(&work, error));
}
