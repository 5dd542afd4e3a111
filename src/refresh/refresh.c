/*
 * Refreshing the datasets that a selector names, in the caller's transaction.
 *
 * This chooses and locks the datasets, and keeps the record.  flow/driver.c does the rest.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/sinval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/access.h"
#include "catalog/event.h"
#include "catalog/failure.h"
#include "define/dangling.h"
#include "define/succession.h"
#include "growth/growth.h"
#include "pipeline/gain.h"
#include "pipeline/graph.h"
#include "pipeline/plan.h"
#include "pipeline/selector.h"
#include "refresh/refresh.h"
#include "shmem/activity.h"
#include "shmem/shared_state.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/locks.h"
#include "util/names.h"
#include "util/relation.h"
#include "write/references.h"

typedef struct Refresh
{
	const RefreshRequest *request;
	Selection selection;
	Driver driver;
} Refresh;

static int
compare_ids(const ListCell *a, const ListCell *b)
{
	return ((RefreshItem *) lfirst(a))->dataset->id - ((RefreshItem *) lfirst(b))->dataset->id;
}

/*
 * Is a running continuous update refreshing this dataset?  One that was never built does not count,
 * so that the caller builds it.
 */
static bool
is_kept_fresh(List *active_updates, const Dataset *dataset)
{
	if (dataset->last_refresh == 0)
		return false;
	foreach_ptr(Update, update, active_updates)
	{
		if (update->is_continuous && update->state == UPDATE_RUNNING &&
			update_selects(update, dataset))
			return true;
	}
	return false;
}

/* List the selected datasets and those upstream.  The latter may be skipped, or not shown at all.
 */
static void
list_items(Refresh *refresh)
{
	List *datasets = graph_with_upstream(refresh->selection.datasets);
	List *active_updates = shared_state_is_listening() ? update_list_active() : NIL;

	/* A flow that runs once needs all its input, and a continuous update may be only part way. */
	if (active_updates != NIL && flow_waits_to_run_once(datasets))
		active_updates = NIL;
	refresh->driver.items = NIL;
	foreach_ptr(Dataset, dataset, datasets)
	{
		RefreshItem *item = palloc0(sizeof(RefreshItem));

		item->dataset = dataset;
		item->is_selected = bms_is_member(dataset->id, refresh->selection.ids);
		item->is_skipped = !item->is_selected && (!relation_is_owned(dataset->relid) ||
												  is_kept_fresh(active_updates, dataset));
		if (item->is_selected || (refresh->request->upstream &&
								  (!item->is_skipped || relation_is_visible(dataset->relid))))
			refresh->driver.items = lappend(refresh->driver.items, item);
	}
}

/* Follow any swap that is outstanding, and lock the plain tables that the items read. */
static void
lock_inputs(List *items)
{
	List *datasets = NIL;

	foreach_ptr(RefreshItem, item, items)
	{
		if (!item->is_skipped && relation_is_owned(item->dataset->relid))
			datasets = lappend(datasets, item->dataset);
	}
	succession_catch_up(datasets);
	plan_lock_plain_inputs(datasets);
}

/* Lock the items by id.  A dataset may be redefined or dropped meanwhile; if so, list them again.
 */
static void
lock_datasets(Refresh *refresh)
{
	Bitmapset *locked = NULL;
	bool may_be_stale;

	do
	{
		uint64 invalidations = SharedInvalidMessageCounter;
		bool has_locked_more = false;
		bool has_lost_one = false;
		List *by_id;

		list_items(refresh);
		if (locked == NULL)
			lock_inputs(refresh->driver.items);
		locks_expect_datasets(list_length(refresh->driver.items));
		by_id = list_copy(refresh->driver.items);
		list_sort(by_id, compare_ids);
		foreach_ptr(RefreshItem, item, by_id)
		{
			int32 id = item->dataset->id;

			if (item->is_skipped)
				continue;
			has_locked_more |= !bms_is_member(id, locked);
			locked = bms_add_member(locked, id);
			activity_set_dataset(id);
			item->dataset = dataset_lock(item->dataset);
			if (item->dataset != NULL)
				access_require_owner(item->dataset);
			else
				has_lost_one = true;
		}
		if (has_lost_one && refresh->request->selector == NULL)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
					errmsg("a selected dataset has just been dropped"), errhint("Try again."));
		if (has_lost_one)
			refresh->selection = selector_resolve(refresh->request->selector, true);
		may_be_stale =
			has_lost_one || (has_locked_more && invalidations != SharedInvalidMessageCounter);
	} while (may_be_stale);
}

static void
decide_full_refresh(const Refresh *refresh, RefreshItem *item)
{
	const Dataset *dataset = item->dataset;

	if (!refresh->request->full_refresh || !item->is_selected)
		return;
	if (dataset->kind != DATASET_VIEW && !dataset->allow_reset)
	{
		if (bms_is_member(dataset->id, refresh->selection.named_ids))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot fully refresh %s, which has allow_reset => false", dataset->name),
				errhint("Define it again with allow_reset => true."));
		item->tally.reason = "it has allow_reset => false, and kept its rows";
		return;
	}

	/* Nothing would fill a table that has no flow. */
	item->is_full = flow_list(dataset->id) != NIL;
}

static void
lock_and_plan(Refresh *refresh)
{
	Driver *driver = &refresh->driver;

	lock_datasets(refresh);
	foreach_ptr(RefreshItem, item, driver->items)
	{
		decide_full_refresh(refresh, item);
		if (item->is_full)
			driver->full_ids = lappend_int(driver->full_ids, item->dataset->id);
	}
	driver->allow_loss = refresh->request->allow_loss;
	driver_plan(driver);
}

/* The ids of the selected datasets that a full refresh would refresh fully, or its refusal. */
List *
refresh_decide_full(Selection selection, bool allow_loss)
{
	RefreshRequest request = {.full_refresh = true, .allow_loss = allow_loss};
	Refresh refresh = {&request, selection};

	lock_and_plan(&refresh);
	PushActiveSnapshot(GetTransactionSnapshot());
	driver_check_losses(&refresh.driver);
	PopActiveSnapshot();
	return refresh.driver.full_ids;
}

static void
before_item(RefreshItem *item, void *arg)
{
	Refresh *refresh = arg;

	if (refresh->request->prepare != NULL)
		refresh->request->prepare(item, refresh->request->arg);
	if (!item->is_skipped)
		return;
	item->tally.method = METHOD_SKIPPED;
	if (relation_is_owned(item->dataset->relid))
	{
		item->tally.reason = "a continuous pipeline keeps it fresh";
		ereport(NOTICE, errmsg("skipping %s, which a continuous pipeline keeps fresh",
							   item->dataset->name));
	}
	else
	{
		item->tally.reason = "the caller does not own it";
		ereport(NOTICE, errmsg("skipping %s, which belongs to another role", item->dataset->name));
	}
}

static void
after_item(RefreshItem *item, void *arg)
{
	const Refresh *refresh = arg;

	if (refresh->request->report != NULL)
		refresh->request->report(item, item->microseconds, refresh->request->arg);
}

static void
after_all(void *arg)
{
	const Refresh *refresh = arg;

	if (refresh->request->finish != NULL)
		refresh->request->finish(&refresh->driver, refresh->request->arg);
}

static void
run_all(void *arg)
{
	Refresh *refresh = arg;
	Update *update = refresh->driver.update;

	lock_and_plan(refresh);
	update->allow_loss = refresh->request->allow_loss;
	foreach_ptr(RefreshItem, item, refresh->driver.items)
	{
		if (item->is_selected && update->allow_loss)
			update->selected_ids = lappend_int(update->selected_ids, item->dataset->id);
	}
	driver_run(&refresh->driver);
	update_record_success(update);
}

static bool
may_gain_columns(const Refresh *refresh)
{
	List *datasets = refresh->selection.datasets;

	foreach_ptr(Dataset, dataset,
				refresh->request->upstream ? graph_with_upstream(datasets) : datasets)
	{
		if (dataset->adds_columns || gain_idle_columns(dataset) != NIL)
			return true;
	}
	return false;
}

/*
 * Run in a subtransaction.  Each time that a new column interrupts it, add the column and start
 * again; see pipeline/gain.c.  The rollback lets our locks go, so that a task can do the adding.
 */
static void
run_with_growth(Refresh *refresh, bool may_use_task)
{
	const RefreshRequest *request = refresh->request;
	Driver before = refresh->driver;

	for (;;)
	{
		MemoryContext context =
			AllocSetContextCreate(CurrentMemoryContext, "dlt attempt", ALLOCSET_DEFAULT_SIZES);
		MemoryContext previous = MemoryContextSwitchTo(context);
		ErrorData *error;
		List *gains;

		(void) gains_take();
		error = attempt_anything(run_all, refresh);
		MemoryContextSwitchTo(previous);
		if (error == NULL)
			return;
		gains = gains_take();
		if (gains == NIL || error->sqlerrcode != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
			ReThrowError(error);

		references_end();
		refresh->driver = before;
		refresh->driver.update->selected_ids = NIL;
		MemoryContextDelete(context);
		if (request->forget_reports != NULL)
			request->forget_reports(request->arg);
		refresh->driver.current = dataset_by_id(((Gain *) linitial(gains))->dataset_id);

		/* A task would not see what we have added ourselves. */
		may_use_task = may_use_task && grow_columns_in_task(gains);
		if (!may_use_task)
			grow_columns(gains);
		refresh->driver.current = NULL;
		plan_free_obsolete();
		refresh->selection = selector_resolve(request->selector, true);
	}
}

/* The pipeline that all of these datasets are in, or NULL. */
static char *
common_pipeline(List *datasets)
{
	char *pipeline = datasets == NIL ? NULL : dataset_pipeline(linitial(datasets));

	foreach_ptr(Dataset, dataset, datasets)
	{
		if (!string_equal(pipeline, dataset_pipeline(dataset)))
			return NULL;
	}
	return pipeline;
}

void
refresh_run(const RefreshRequest *request)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt refresh", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Refresh *refresh = palloc0(sizeof(Refresh));
	ErrorContextCallback callback = {error_context_stack, driver_add_error_context,
									 &refresh->driver};

	/* A task sees nothing that we have written, and an old snapshot nothing that the task writes.
	 */
	bool may_use_task =
		!TransactionIdIsValid(GetTopTransactionIdIfAny()) && !IsolationUsesXactSnapshot();

	succession_settle_own();
	dangling_drop_in_task();
	plan_free_obsolete();
	refresh->request = request;
	refresh->selection = selector_resolve(request->selector, true);
	refresh->driver =
		(Driver){update_begin(request->selector, request->full_refresh), .before_item = before_item,
				 .after_item = after_item, .after_all = after_all, .arg = refresh};
	refresh->driver.update->pipeline = common_pipeline(refresh->selection.datasets);

	PG_TRY();
	{
		access_set_busy(true);
		activity_begin_refresh(refresh->driver.update->id);
		error_context_stack = &callback;
		if (may_gain_columns(refresh))
			run_with_growth(refresh, may_use_task);
		else
			run_all(refresh);
	}
	PG_CATCH();
	{
		ErrorData *error;

		access_set_busy(false);
		activity_end_refresh();
		references_end();
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		if (!request->is_for_definition)
			update_record_failure(refresh->driver.update, refresh->driver.current, error);
		failure_rethrow(error, refresh->driver.current);
	}
	PG_END_TRY();
	access_set_busy(false);
	activity_end_refresh();
	plan_free_obsolete();
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}
