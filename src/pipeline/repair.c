/*
 * Repairing a dataset's triggers and readers, in a transaction of its own.
 *
 * DDL can change what a dataset needs captured: a view that it reads is replaced, or a table gains
 * a column or a policy.  The next refresh finds that out, but a lock that it took would keep the
 * table's writers out until the rebuild commits.  So a background task takes the lock, for a
 * moment.  If the task fails, a later refresh starts another.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "capture/readers.h"
#include "pipeline/plan.h"
#include "pipeline/repair.h"
#include "util/compat.h"
#include "util/retry.h"
#include "util/role.h"
#include "util/task.h"

#define TITLE "dlt capture upkeep"

typedef struct Repair
{
	const Dataset *dataset;
	List *flows;
} Repair;

/* The ids of the datasets to see to after commit, in TopTransactionContext. */
static List *postponed = NIL;

PGDLLEXPORT void dlt_set_readers(const char *argument);
PGDLLEXPORT void dlt_lock_and_set_readers(const char *argument);

static void
set_readers(void *arg)
{
	const Repair *repair = arg;
	const Dataset *dataset = repair->dataset;

	foreach_ptr(FlowPlan, plan, repair->flows)
		readers_repair(dataset, plan->flow->id, plan->demands);
}

static void
plan_and_set_readers(void *dataset)
{
	Repair repair = {dataset, plan_build(dataset)};

	retry_run_briefly(set_readers, &repair);
}

/* The process that waits for this task holds the dataset's lock. */
void
dlt_set_readers(const char *argument)
{
	Dataset *dataset = dataset_by_id(pg_strtoint32(argument));

	if (dataset != NULL && OidIsValid(dataset->owner))
		task_do_unless_locked(plan_and_set_readers, dataset);
}

static void
lock_and_set_readers(void *id)
{
	Dataset *dataset = dataset_by_id(*(int32 *) id);
	int guc_level = NewGUCNestLevel();

	/* The transaction that started us has yet to commit, and no writer waits behind this lock. */
	guc_override("lock_timeout", "10s");
	if (dataset != NULL)
		dataset = dataset_lock(dataset);
	AtEOXact_GUC(false, guc_level);
	if (dataset != NULL && OidIsValid(dataset->owner))
		plan_and_set_readers(dataset);
}

/* The argument is a list of datasets' ids.  Each gets a transaction. */
void
dlt_lock_and_set_readers(const char *argument)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	List *ids = stringToNode(argument);

	MemoryContextSwitchTo(previous);
	foreach_int(id, ids)
	{
		task_do_unless_locked(lock_and_set_readers, &id);
		task_commit();
		task_begin_transaction();
	}
}

/*
 * Have a task set the readers of a dataset that we have locked, and wait for it.  It sees only what
 * has committed, and may get no worker or no lock, so the caller must look at what it achieved.
 */
void
repair_readers(const Dataset *dataset)
{
	/* What stopped one task is likely to stop the next, and only a stream cannot wait. */
	if (postponed != NIL && !dataset_is_streaming(dataset))
		return;

	/* The task could not even open a view that this transaction has altered. */
	if (dataset->kind == DATASET_VIEW &&
		CheckRelationOidLockedByMe(dataset->relid, AccessExclusiveLock, false))
		return;
	task_run(TITLE, "dlt_set_readers", psprintf("%d", dataset->id));
	AcceptInvalidationMessages();
}

/* Nothing may fail after commit, so the task starts before, and waits for the datasets' locks. */
static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT && postponed != NIL)
		(void) task_start(TITLE, "dlt_lock_and_set_readers", nodeToString(postponed));
	postponed = NIL;
}

/* The same when this transaction commits, whose own DDL or locks may have been in the way. */
void
repair_readers_at_commit(const Dataset *dataset)
{
	static bool is_registered = false;
	MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);

	if (!is_registered)
		RegisterXactCallback(at_transaction_end, NULL);
	is_registered = true;
	postponed = list_append_unique_int(postponed, dataset->id);
	MemoryContextSwitchTo(previous);
}
