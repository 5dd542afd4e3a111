/*
 * Refreshing one dataset in a worker, in a transaction of its own.  Datasets that read the same
 * topic make one job, and so do those that must start over or meet a foreign key together.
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
#include "utils/timestamp.h"

#include "catalog/event.h"
#include "catalog/failure.h"
#include "ivm/view.h"
#include "pipeline/access.h"
#include "pipeline/loss.h"
#include "pipeline/plan.h"
#include "refresh/refresh.h"
#include "refresh/run.h"
#include "util/compat.h"
#include "util/locks.h"
#include "util/query.h"
#include "util/role.h"
#include "util/task.h"
#include "worker/job.h"
#include "worker/linked.h"
#include "worker/restart.h"
#include "write/partition.h"
#include "write/references.h"

/* A table is analyzed at once if a job changes this many rows, and this share of them. */
#define ANALYZE_ROWS 500
#define ANALYZE_SHARE 0.2

typedef struct Work
{
	Job *job;
	Update *update;
	List *items;		   /* of RefreshItem */
	Dataset *dataset;	   /* whose fault an error is */
	TimestampTz failed_at; /* no later than that error was raised */
	bool takes_linked;	   /* the datasets that foreign keys link to the job's are refreshed too */
} Work;

static void
name_dataset(void *arg)
{
	Work *work = arg;

	work->failed_at = GetCurrentTimestamp();
	locks_explain_error(NULL);
	if (work->dataset != NULL)
		errcontext("refresh of %s", work->dataset->name);
}

static bool
needs_polling(List *flows)
{
	foreach_ptr(FlowPlan, plan, flows)
	{
		if (plan->needs_polling || plan->file_streams != NIL || plan->kafka_streams != NIL ||
			plan->flow->kind == FLOW_SNAPSHOT || plan->flow->kind == FLOW_PUBLISH ||
			(plan->view != NULL && view_changes_by_itself(plan->view)) ||
			(plan->watch != NULL && view_changes_by_itself(plan->watch)))
			return true;
	}
	return false;
}

static void
show_activity(const Work *work)
{
	Assert(work->update != NULL);
	pgstat_report_activity(STATE_RUNNING,
						   psprintf("refresh of %s, in update " INT64_FORMAT " of pipeline %s",
									work->dataset->name, work->update->id, work->update->pipeline));
}

/* This adds no item if there is nothing to run any more. */
static void
lock_and_plan(Work *work, int32 dataset_id)
{
	RefreshItem *item = palloc0(sizeof(RefreshItem));
	Dataset *dataset = work->dataset = dataset_by_id(dataset_id);

	if (dataset == NULL || !OidIsValid(dataset->owner) || (dataset = dataset_lock(dataset)) == NULL)
		return;
	show_activity(work);
	if (!has_privs_of_role(work->update->role, dataset->owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("role \"%s\" no longer owns dataset %s",
					   GetUserNameFromId(work->update->role, false), dataset->name));
	item->dataset = work->dataset = dataset;
	item->is_full = restart_is_due(work->update, dataset);
	if (item->is_full && dataset->kind == DATASET_APPEND)
		LockRelationOid(dataset->relid, ExclusiveLock);
	if ((item->flows = plan_get(dataset, item->is_full)) != NIL)
		work->items = lappend(work->items, item);
}

static List *
items_in_order(List *items, List *dataset_ids)
{
	List *ordered = NIL;

	foreach_int(id, dataset_ids)
	{
		foreach_ptr(RefreshItem, item, items)
		{
			if (item->dataset->id == id)
				ordered = lappend(ordered, item);
		}
	}
	return ordered;
}

/* This gives way before a deadlock could make a user's statement its victim. */
static void
prepare(Work *work)
{
	int level = NewGUCNestLevel();
	List *ids = NIL;
	List *by_id;

	guc_override("lock_timeout", psprintf("%d", Max(DeadlockTimeout / 2, 1)));
	work->update = update_get(work->job->update_id, NULL);
	for (int i = 0; work->update != NULL && i < work->job->dataset_count; i++)
		ids = lappend_int(ids, work->job->dataset_ids[i]);
	list_sort(ids, list_int_cmp);
	if (ids != NIL && work->takes_linked)
		ids = linked_widen_job(work->update, ids);
	if (ids != NIL)
		ids = restart_widen_job(work->update, ids);
	by_id = list_copy(ids);
	list_sort(by_id, list_int_cmp);
	foreach_int(id, by_id)
		lock_and_plan(work, id);
	work->items = items_in_order(work->items, ids);
	AtEOXact_GUC(false, level);
}

/* Returns whether anything was done. */
static bool
run_items(Work *work)
{
	FetchSet *fetch_set = fetch_set_create(work->update->is_continuous);
	bool has_worked = false;

	refresh_postpone_references(work->items);
	foreach_ptr(RefreshItem, item, work->items)
	{
		work->dataset = item->dataset;

		/* dlt.start has checked too, but a source may have lost rows since. */
		if (item->is_full)
			loss_check(item->dataset, item->flows, work->update->full_ids,
					   work->update->allow_loss);
		run_announce(fetch_set, item->dataset, item->flows, item->is_full);
	}
	foreach_ptr(RefreshItem, item, work->items)
	{
		work->dataset = item->dataset;
		show_activity(work);
		run_dataset(work->update, item->dataset, item->flows, item->is_full, fetch_set,
					&item->tally);

		/* A continuous update that finds nothing to do writes nothing, unless to end a failure. */
		if (work->update->is_continuous && failure_find(item->dataset) != NULL)
			run_note_success(item->dataset, &item->tally);
		work->job->has_more |= item->tally.has_more;
		work->job->is_polled |= needs_polling(item->flows) || item->dataset->rebuild_reason != NULL;
		has_worked |= strcmp(item->tally.method, "none") != 0;
	}
	foreach_ptr(RefreshItem, item, work->items)
	{
		work->dataset = item->dataset;
		references_check(item->dataset->relid);
	}
	work->job->has_more |= fetch_set_has_more(fetch_set);
	fetch_set_end(fetch_set);
	return has_worked;
}

static void
refresh(Work *work)
{
	ErrorContextCallback callback = {error_context_stack, name_dataset, work};
	const Update *latest;
	bool has_worked;

	error_context_stack = &callback;
	plan_free_obsolete();
	prepare(work);
	if (work->items != NIL)
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		has_worked = run_items(work);
		PopActiveSnapshot();

		/* What is written after dlt.stop has returned must not be taken in. */
		if ((latest = update_get(work->update->id, NULL)) == NULL || !update_is_active(latest))
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("the update has been stopped"));

		/* Then a crash could undo no more than the time of the last refresh. */
		if (!has_worked)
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

/*
 * Partitions that are too many for the job's transaction get transactions of their own.  A foreign
 * key that is broken may hold once other datasets have changed too.
 */
static ErrorData *
try_refresh(Work *work)
{
	for (;;)
	{
		ErrorData *error;
		Shortfall *shortfall;

		(void) partitions_take_shortfall();
		error = task_try(refresh_in_transaction, work);
		references_end();
		if (error != NULL && error->sqlerrcode == ERRCODE_FOREIGN_KEY_VIOLATION &&
			!work->takes_linked)
		{
			*work = (Work){work->job, .takes_linked = true};
			continue;
		}
		if (error == NULL || (shortfall = partitions_take_shortfall()) == NULL)
			return error;
		if ((error = task_try(make_partitions, shortfall)) != NULL)
			return error;
		*work = (Work){work->job, .takes_linked = work->takes_linked};
	}
}

static void
record_failure(void *arg)
{
	const Work *work = linitial(arg);
	ErrorData error = *(ErrorData *) lsecond(arg);

	task_begin_transaction();
	if (error.sqlerrcode == ERRCODE_FOREIGN_KEY_VIOLATION && error.hint == NULL &&
		work->dataset != NULL)
		error.hint = linked_hint(work->dataset);
	event_add_error(work->update, work->dataset, &error,
					Max(work->failed_at, work->job->started_at));
	task_commit();
}

static int64
count_changes(const RefreshItem *item)
{
	return item->tally.inserted + item->tally.updated + item->tally.deleted;
}

static bool
is_worth_analyzing(const RefreshItem *item)
{
	int64 changes = count_changes(item);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(item->dataset->relid));
	double rows = tuple ? ((Form_pg_class) GETSTRUCT(tuple))->reltuples : 0;

	return tuple != NULL &&
		   (rows < 0 || (changes >= ANALYZE_ROWS && (double) changes >= rows * ANALYZE_SHARE));
}

/* What is downstream is about to be planned, and autovacuum would come too late for that. */
static void
analyze(void *arg)
{
	const RefreshItem *item = arg;
	SavedRole saved;

	task_begin_transaction();
	if (is_worth_analyzing(item))
	{
		role_enter(item->dataset->owner, NIL, &saved);
		ddl_run_sql("ANALYZE (SKIP_LOCKED) %s", item->dataset->name);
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
	job->met_outage =
		error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_CONNECTION_EXCEPTION;
	foreach_ptr(RefreshItem, item, error == NULL ? work.items : NIL)
	{
		if (count_changes(item) > 0)
			(void) task_try(analyze, item);
	}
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
