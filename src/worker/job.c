/*
 * Refreshing one dataset in a worker, in a transaction of its own.  Datasets that share a
 * subscription make one job, and so do those that must start over or meet a foreign key together.
 * This chooses and locks the datasets, and deals with errors.  flow/driver.c does the rest.
 *
 * Rows and positions commit together, so a job can be lost at any point and simply run again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/access.h"
#include "catalog/event.h"
#include "define/succession.h"
#include "flow/driver.h"
#include "growth/growth.h"
#include "ivm/view.h"
#include "pipeline/gain.h"
#include "pipeline/plan.h"
#include "util/compat.h"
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
	bool takes_linked; /* the datasets that foreign keys link to the job's are refreshed too */
	Driver driver;
	bool has_worked;
} Work;

/* Can one of these flows come to have work with no commit to tell of it? */
static bool
needs_polling(List *flows)
{
	foreach_ptr(FlowPlan, plan, flows)
	{
		foreach_ptr(SourcePlan, source, plan->sources)
		{
			if (source->routine->needs_polling && source->streams != NIL)
				return true;
		}
		if (plan->needs_polling || plan->flow->kind == FLOW_SNAPSHOT ||
			plan->flow->kind == FLOW_PUBLISH ||
			(plan->view != NULL && view_changes_by_itself(plan->view)) ||
			(plan->watch != NULL && view_changes_by_itself(plan->watch)))
			return true;
	}
	return false;
}

static void
show_activity(const Update *update, const Dataset *dataset)
{
	pgstat_report_activity(STATE_RUNNING,
						   psprintf("refresh of %s, in update " INT64_FORMAT " of pipeline %s",
									dataset->name, update->id, update->pipeline));
}

/* Lock a dataset and return its item; or NULL if it has been dropped or has nothing to do. */
static RefreshItem *
lock_dataset(Driver *driver, int32 dataset_id)
{
	Dataset *dataset = dataset_by_id(dataset_id);
	RefreshItem *item;

	driver->current = dataset;
	if (dataset == NULL || !OidIsValid(dataset->owner))
		return NULL;
	dataset = dataset_lock(dataset);
	if (dataset == NULL)
		return NULL;
	show_activity(driver->update, dataset);
	if (!has_privs_of_role(driver->update->role, dataset->owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("role \"%s\" no longer owns dataset %s",
					   GetUserNameFromId(driver->update->role, false), dataset->name));
	if (flow_list(dataset_id) == NIL && dataset->retention_column == NULL)
		return NULL;
	item = palloc0(sizeof(RefreshItem));
	item->dataset = dataset;
	item->is_full = restart_is_due(driver->update, dataset);
	return item;
}

/* Lock the datasets by id, and return their items in the order of the list. */
static List *
lock_datasets(Driver *driver, List *dataset_ids)
{
	List *by_id = list_copy(dataset_ids);
	List *datasets = NIL;
	List *locked = NIL;
	List *items = NIL;

	list_sort(by_id, list_int_cmp);
	foreach_int(id, by_id)
	{
		Dataset *dataset = dataset_by_id(id);

		if (dataset != NULL)
			datasets = lappend(datasets, dataset);
	}
	succession_catch_up(datasets);
	foreach_ptr(Dataset, dataset, datasets)
	{
		driver->current = dataset;
		show_activity(driver->update, dataset);
		plan_lock_plain_inputs(list_make1(dataset));
	}
	foreach_int(id, by_id)
		locked = lappend(locked, lock_dataset(driver, id));
	foreach_int(id, dataset_ids)
	{
		foreach_ptr(RefreshItem, item, locked)
		{
			if (item != NULL && item->dataset->id == id)
				items = lappend(items, item);
		}
	}
	return items;
}

/* Lock and plan the job's datasets.  This gives way before a deadlock could end a user's statement.
 */
static void
lock_and_plan(Work *work)
{
	Driver *driver = &work->driver;
	int level = NewGUCNestLevel();
	List *ids = NIL;

	guc_override("lock_timeout", psprintf("%d", Max(DeadlockTimeout / 2, 1)));
	for (int i = 0; i < work->job->dataset_count; i++)
		ids = lappend_int(ids, work->job->dataset_ids[i]);
	list_sort(ids, list_int_cmp);
	if (work->takes_linked)
		ids = linked_widen_job(driver->update, ids);
	driver->items = lock_datasets(driver, restart_widen_job(driver->update, ids));
	driver_plan(driver);
	AtEOXact_GUC(false, level);
}

static void
before_item(RefreshItem *item, void *arg)
{
	show_activity(((Work *) arg)->driver.update, item->dataset);
}

static void
after_item(RefreshItem *item, void *arg)
{
	Work *work = arg;

	work->job->is_polled |= needs_polling(item->flows) || item->dataset->rebuild_reason != NULL ||
							item->dataset->retention_column != NULL;
	work->has_worked |= item->tally.method != METHOD_NONE;
}

static void
run_datasets(Work *work)
{
	Driver *driver = &work->driver;
	const Update *latest;

	/* dlt.start has checked for losses too, but a source may have lost rows since. */
	driver->full_ids = driver->update->full_ids;
	driver->allow_loss = driver->update->allow_loss;
	driver->loss_is_failure = true;
	driver_run(driver);
	work->job->has_more |= driver->has_more;

	/* What is written after dlt.stop has returned must not be taken in. */
	latest = update_get(driver->update->id, NULL);
	if (latest == NULL || !update_is_active(latest))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the update has been stopped"));

	/* If nothing was written, a crash could undo no more than the time of the last refresh. */
	if (!work->has_worked)
		(void) set_config_option("synchronous_commit", "off", PGC_USERSET, PGC_S_SESSION,
								 GUC_ACTION_LOCAL, true, 0, false);
}

static void
refresh(Work *work)
{
	ErrorContextCallback callback = {error_context_stack, driver_add_error_context, &work->driver};

	work->driver = (Driver){.before_item = before_item, .after_item = after_item, .arg = work};
	error_context_stack = &callback;
	plan_free_obsolete();
	work->driver.update = update_get(work->job->update_id, NULL);
	if (work->driver.update != NULL)
	{
		lock_and_plan(work);
		if (work->driver.items != NIL)
			run_datasets(work);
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
make_partitions(void *pending_partitions)
{
	bool has_more;

	do
	{
		task_begin_transaction();
		has_more = partitions_make_some(pending_partitions);
		task_commit();
	} while (has_more);
}

/* If the table stays locked, the job is busy and is tried again later. */
static void
add_columns(void *gains)
{
	task_begin_transaction();
	grow_columns_briefly(gains, Max(DeadlockTimeout / 2, 1));
	task_commit();
}

/*
 * Run the job, and return its error or NULL.  Three errors lead to another try.  New columns, and
 * partitions that are too many for the job's transaction, get transactions of their own.  A foreign
 * key that is broken may hold once other datasets have changed too.
 */
static ErrorData *
try_refresh(Work *work)
{
	for (;;)
	{
		ErrorData *error;
		PendingPartitions *pending_partitions;
		List *gains;

		(void) partitions_take_pending();
		(void) gains_take();
		error = task_try(refresh_in_transaction, work);
		references_end();
		if (error != NULL && error->sqlerrcode == ERRCODE_FOREIGN_KEY_VIOLATION &&
			!work->takes_linked)
		{
			*work = (Work){work->job, .takes_linked = true};
			continue;
		}
		if (error == NULL)
			return NULL;
		if ((gains = gains_take()) != NIL)
			error = task_try(add_columns, gains);
		else if ((pending_partitions = partitions_take_pending()) != NULL)
			error = task_try(make_partitions, pending_partitions);
		if (error != NULL)
			return error;
		*work = (Work){work->job, .takes_linked = work->takes_linked};
	}
}

/* The dataset whose fault an error was.  One that came at the commit is put down to the last. */
static const Dataset *
failed_dataset(const Driver *driver)
{
	if (driver->current != NULL || driver->items == NIL)
		return driver->current;
	return ((RefreshItem *) llast(driver->items))->dataset;
}

static void
record_failure(void *arg)
{
	const Work *work = linitial(arg);
	const Dataset *dataset = failed_dataset(&work->driver);
	ErrorData error = *(ErrorData *) lsecond(arg);

	task_begin_transaction();
	if (error.sqlerrcode == ERRCODE_FOREIGN_KEY_VIOLATION && dataset != NULL)
	{
		char *hint = linked_hint(dataset);

		/* If another dataset may only be behind, say so rather than advise quarantine. */
		if (hint != NULL)
			error.hint = hint;
	}
	event_add_error(work->driver.update, dataset, &error,
					Max(work->driver.failed_at, work->job->started_at));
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

/* Analyze an item's table now: what is downstream is about to be planned, before autovacuum comes.
 */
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
	const Dataset *dataset = failed_dataset(&work.driver);

	access_set_busy(false);
	LockReleaseSession(USER_LOCKMETHOD);
	job->result = result_of(job, error);
	job->met_outage =
		error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_CONNECTION_EXCEPTION;
	if (error == NULL)
	{
		foreach_ptr(RefreshItem, item, work.driver.items)
		{
			if (count_changes(item) > 0)
				(void) task_try(analyze, item);
		}
		return;
	}
	if (job->result == JOB_BUSY)
		return;

	strlcpy(job->error, error->message,
			pg_mbcliplen(error->message, (int) strlen(error->message), MAX_ERROR_BYTES - 1) + 1);
	ereport(LOG, errmsg("could not refresh dataset %s in update " INT64_FORMAT ": SQLSTATE %s",
						dataset ? dataset->name : "?", job->update_id,
						unpack_sql_state(error->sqlerrcode)));
	if (work.driver.update != NULL)
		(void) task_try(record_failure, list_make2(&work, error));
}
