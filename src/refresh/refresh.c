/*
 * Refreshing the datasets that a selector names, in the caller's transaction.
 *
 * The order matters: lock the datasets, by id; plan them, which locks their sources; and only
 * then take the one snapshot that everything is read under.  That snapshot sees whatever an
 * earlier refresh of these datasets wrote, and no DDL can come between it and the reading.
 */
#include "postgres.h"

#include "access/xact.h"
#include "portability/instr_time.h"
#include "storage/lmgr.h"
#include "storage/sinval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/event.h"
#include "catalog/failure.h"
#include "define/dangling.h"
#include "pipeline/access.h"
#include "pipeline/graph.h"
#include "pipeline/loss.h"
#include "pipeline/plan.h"
#include "pipeline/selector.h"
#include "refresh/refresh.h"
#include "refresh/run.h"
#include "shmem/activity.h"
#include "shmem/shared_state.h"
#include "util/compat.h"
#include "util/locks.h"
#include "util/names.h"
#include "util/relation.h"
#include "write/references.h"

typedef struct Refresh
{
	const RefreshRequest *request;
	Selection selection;
	Update *update;
	List *items; /* in dependency order */
	List *full_ids;
	FetchSet *fetch_set;
	const Dataset *current; /* whose fault an error is, if anyone's */
} Refresh;

static void
describe_current(void *arg)
{
	const Refresh *refresh = arg;

	locks_explain_error(NULL);
	if (refresh->current != NULL)
		errcontext("refresh of %s", refresh->current->name);
}

static int
compare_ids(const ListCell *a, const ListCell *b)
{
	return ((RefreshItem *) lfirst(a))->dataset->id - ((RefreshItem *) lfirst(b))->dataset->id;
}

/* One that is yet to be built is not. */
static bool
is_kept_fresh(List *active_updates, const Dataset *dataset)
{
	foreach_ptr(Update, update, dataset->last_refresh != 0 ? active_updates : NIL)
	{
		if (update->is_continuous && update->state == UPDATE_RUNNING &&
			update_selects(update, dataset))
			return true;
	}
	return false;
}

static void
list_items(Refresh *refresh)
{
	List *datasets = graph_with_upstream(refresh->selection.datasets);
	List *active_updates = shared_state_is_listening() ? update_list_active() : NIL;

	/* A continuous update may be only part of the way through a backlog. */
	if (active_updates != NIL && flow_waits_to_run_once(datasets))
		active_updates = NIL;
	refresh->items = NIL;
	foreach_ptr(Dataset, dataset, datasets)
	{
		RefreshItem *item = palloc0(sizeof(RefreshItem));

		item->dataset = dataset;
		item->is_selected = bms_is_member(dataset->id, refresh->selection.ids);
		item->is_skipped = !item->is_selected && (!relation_is_owned(dataset->relid) ||
												  is_kept_fresh(active_updates, dataset));
		if (item->is_selected || (refresh->request->upstream &&
								  (!item->is_skipped || relation_is_visible(dataset->relid))))
			refresh->items = lappend(refresh->items, item);
	}
}

/* A dataset may be redefined or dropped while we wait for it, so look again until nothing is. */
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
		locks_expect_datasets(list_length(refresh->items));
		by_id = list_copy(refresh->items);
		list_sort(by_id, compare_ids);
		foreach_ptr(RefreshItem, item, by_id)
		{
			int32 id = item->dataset->id;

			if (item->is_skipped)
				continue;
			has_locked_more |= !bms_is_member(id, locked);
			locked = bms_add_member(locked, id);
			activity_set_dataset(id);
			if ((item->dataset = dataset_lock(item->dataset)) != NULL)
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
	if (item->is_full && dataset->kind == DATASET_APPEND)
		LockRelationOid(dataset->relid, ExclusiveLock);
}

static void
run_item(Refresh *refresh, RefreshItem *item)
{
	instr_time start;
	instr_time end;

	INSTR_TIME_SET_CURRENT(start);
	if (item->is_skipped)
	{
		bool is_owned = relation_is_owned(item->dataset->relid);

		item->tally.method = "skipped";
		item->tally.reason =
			is_owned ? "a continuous pipeline keeps it fresh" : "the caller does not own it";
		ereport(NOTICE, is_owned ? errmsg("skipping %s, which a continuous pipeline keeps fresh",
										  item->dataset->name) :
								   errmsg("skipping %s, which belongs to another role",
										  item->dataset->name));
	}
	else
	{
		refresh->current = item->dataset;
		activity_set_dataset(item->dataset->id);
		run_dataset(refresh->update, item->dataset, item->flows, item->is_full, refresh->fetch_set,
					&item->tally);
	}
	INSTR_TIME_SET_CURRENT(end);
	INSTR_TIME_SUBTRACT(end, start);
	item->microseconds = (int64) INSTR_TIME_GET_MICROSEC(end);
	if (refresh->request->report != NULL)
		refresh->request->report(item, refresh->request->arg);
	refresh->current = NULL;
}

/* Lock, plan, push the snapshot, and refuse what may not be done. */
static void
prepare(Refresh *refresh)
{
	lock_datasets(refresh);
	foreach_ptr(RefreshItem, item, refresh->items)
	{
		decide_full_refresh(refresh, item);
		if (item->is_full)
			refresh->full_ids = lappend_int(refresh->full_ids, item->dataset->id);
	}
	foreach_ptr(RefreshItem, item, refresh->items)
	{
		refresh->current = item->dataset;
		activity_set_dataset(item->dataset->id);
		if (!item->is_skipped)
			item->flows = plan_get(item->dataset, item->is_full);
	}
	refresh->current = NULL;

	PushActiveSnapshot(GetTransactionSnapshot());
	foreach_ptr(RefreshItem, item, refresh->items)
		loss_check(item->dataset, item->flows, refresh->full_ids, refresh->request->allow_loss);
}

/* The ids of the selected datasets that a full refresh would refresh fully, or its refusal. */
List *
refresh_decide_full(Selection selection, bool allow_loss)
{
	RefreshRequest request = {.full_refresh = true, .allow_loss = allow_loss};
	Refresh refresh = {&request, selection};

	prepare(&refresh);
	PopActiveSnapshot();
	return refresh.full_ids;
}

/*
 * Call references_begin() for these RefreshItems.  A flow from Kafka needs its errors at once, to
 * quarantine the message that causes one.
 */
void
refresh_postpone_references(List *items)
{
	List *relids = NIL;

	foreach_ptr(RefreshItem, item, items)
	{
		bool can_wait = item->flows != NIL;

		foreach_ptr(FlowPlan, plan, item->flows)
			can_wait &= plan->kafka_streams == NIL;
		if (can_wait)
			relids = lappend_oid(relids, item->dataset->relid);
	}
	references_begin(relids);
}

static void
check_references(Refresh *refresh)
{
	foreach_ptr(RefreshItem, item, refresh->items)
	{
		refresh->current = item->dataset;
		references_check(item->dataset->relid);
	}
	refresh->current = NULL;
	references_end();
}

static void
run_all(Refresh *refresh)
{
	MemoryContext item_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt dataset", ALLOCSET_DEFAULT_SIZES);

	prepare(refresh);
	refresh->update->allow_loss = refresh->request->allow_loss;
	foreach_ptr(RefreshItem, item, refresh->items)
	{
		if (item->is_selected && refresh->update->allow_loss)
			refresh->update->selected_ids =
				lappend_int(refresh->update->selected_ids, item->dataset->id);
	}
	refresh_postpone_references(refresh->items);
	refresh->fetch_set = fetch_set_create(false);
	foreach_ptr(RefreshItem, item, refresh->items)
	{
		refresh->current = item->dataset;
		run_announce(refresh->fetch_set, item->dataset, item->flows, item->is_full);
	}
	refresh->current = NULL;
	foreach_ptr(RefreshItem, item, refresh->items)
	{
		MemoryContext previous = MemoryContextSwitchTo(item_context);

		run_item(refresh, item);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(item_context);
	}
	check_references(refresh);
	fetch_set_end(refresh->fetch_set);
	update_record_success(refresh->update);
	PopActiveSnapshot();
}

/* NULL unless all of the selected datasets are in one. */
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
	ErrorContextCallback callback = {error_context_stack, describe_current, refresh};

	dangling_drop_in_task();
	plan_free_obsolete();
	refresh->request = request;
	refresh->selection = selector_resolve(request->selector, true);
	refresh->update = update_begin(request->selector, request->full_refresh);
	refresh->update->pipeline = common_pipeline(refresh->selection.datasets);

	PG_TRY();
	{
		access_set_busy(true);
		activity_begin_refresh(refresh->update->id);
		error_context_stack = &callback;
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
		update_record_failure(refresh->update, refresh->current, error);
		failure_rethrow(error, refresh->current);
	}
	PG_END_TRY();
	access_set_busy(false);
	activity_end_refresh();
	plan_free_obsolete();
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}
