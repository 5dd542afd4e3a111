/*
 * Refreshing some datasets in one transaction, for dlt.refresh and for the workers alike.
 *
 * The order matters.  The caller locks the datasets, by id.  driver_plan() plans them, which locks
 * their sources.  Only then does driver_run() take the one snapshot that everything is read under.
 * That snapshot sees whatever an earlier refresh of these datasets wrote, and no DDL can come
 * between it and the reading.
 *
 * A table's expired rows go right after its flows, if its readers have had them.  Those that had to
 * wait go in a second round, in which whatever is below follows once more.
 */
#include "postgres.h"

#include "portability/instr_time.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "flow/dataset.h"
#include "flow/driver.h"
#include "flow/expire.h"
#include "pipeline/gain.h"
#include "pipeline/graph.h"
#include "pipeline/loss.h"
#include "pipeline/plan.h"
#include "shmem/activity.h"
#include "util/compat.h"
#include "util/locks.h"
#include "util/relation.h"
#include "write/references.h"

/* A callback for error_context_stack, which names the dataset and notes the time. */
void
driver_add_error_context(void *driver)
{
	Driver *self = driver;

	self->failed_at = GetCurrentTimestamp();
	locks_explain_error(NULL);
	if (self->current != NULL)
		errcontext("refresh of %s", self->current->name);
}

/* Give each item that is not skipped its flows.  The caller has locked the datasets. */
void
driver_plan(Driver *driver)
{
	/* A streaming table may have other writers, whose rows a full refresh must not miss. */
	foreach_ptr(RefreshItem, item, driver->items)
	{
		driver->current = item->dataset;
		if (item->is_full && item->dataset->kind == DATASET_APPEND)
			LockRelationOid(item->dataset->relid, ExclusiveLock);
	}
	foreach_ptr(RefreshItem, item, driver->items)
	{
		driver->current = item->dataset;
		activity_set_dataset(item->dataset->id);
		if (!item->is_skipped)
			item->flows = plan_get(item->dataset, item->is_full);
	}
	driver->current = NULL;
}

/* Refuse a full refresh that would lose rows.  The caller has pushed a snapshot. */
void
driver_check_losses(Driver *driver)
{
	foreach_ptr(RefreshItem, item, driver->items)
	{
		if (!item->is_full)
			continue;
		if (driver->loss_is_failure)
			driver->current = item->dataset;
		loss_check(item->dataset, item->flows, driver->full_ids, driver->allow_loss);
	}
	driver->current = NULL;
}

/*
 * Put off the checks of the datasets' foreign keys until all have been run.  A flow that sets bad
 * rows aside needs its errors at once, so its dataset is left out.
 */
static void
postpone_references(List *items)
{
	List *relids = NIL;

	foreach_ptr(RefreshItem, item, items)
	{
		bool can_wait = item->flows != NIL;

		foreach_ptr(FlowPlan, plan, item->flows)
			can_wait &= !plan->isolates_rows;
		if (can_wait)
			relids = lappend_oid(relids, item->dataset->relid);
	}
	references_begin(relids);
}

static void
check_references(Driver *driver)
{
	foreach_ptr(RefreshItem, item, driver->items)
	{
		driver->current = item->dataset;
		references_check(item->dataset->relid);
	}
	driver->current = NULL;
	references_end();
}

/* Interrupt the refresh if a table has gained a column that is to be taken in. */
static void
check_for_gains(Driver *driver)
{
	foreach_ptr(RefreshItem, item, driver->items)
	{
		driver->current = item->dataset;
		gains_interrupt(gains_to_add(item->dataset, item->flows));
	}
	driver->current = NULL;
}

static void
prepare_sources(Driver *driver, SourceMemos *shared)
{
	foreach_ptr(RefreshItem, item, driver->items)
	{
		driver->current = item->dataset;
		foreach_ptr(FlowPlan, plan, item->flows)
		{
			foreach_ptr(SourcePlan, source, plan->sources)
			{
				if (source->routine->prepare != NULL)
					source->routine->prepare(sources_memo(shared, source->routine), driver->update,
											 item->dataset, plan->flow, source, item->is_full);
			}
		}
	}
	driver->current = NULL;
}

static void
finish_sources(Driver *driver, SourceMemos *shared)
{
	foreach_ptr(SourceRoutine, routine, sources_all())
	{
		void *memo = *sources_memo(shared, routine);

		if (memo != NULL && routine->finish != NULL)
			driver->has_more |= routine->finish(memo);
	}
}

/* Has the dataset a primary key that its refresh may take away?  See cdc/null_keys.c. */
static bool
has_yielding_key(const Dataset *dataset)
{
	return list_length(dataset->keys) > 1 && relation_primary_key(dataset->relid) != NIL;
}

/* Plan again the views and feeds after an item, which took it that its keys have no nulls. */
static void
plan_readers_again(const Driver *driver, const RefreshItem *changed)
{
	bool is_after = false;

	foreach_ptr(RefreshItem, item, driver->items)
	{
		if (is_after && !item->is_skipped &&
			(item->dataset->kind == DATASET_VIEW || item->dataset->kind == DATASET_FEED))
			item->flows = plan_get(item->dataset, item->is_full);
		is_after |= item == changed;
	}
}

static void
run_first(Driver *driver, RefreshItem *item, SourceMemos *shared)
{
	bool had_key = !item->is_skipped && has_yielding_key(item->dataset);

	if (driver->before_item != NULL)
		driver->before_item(item, driver->arg);
	if (item->is_skipped)
		return;
	dataset_refresh(driver->update, item->dataset, item->flows, item->is_full, shared,
					&item->tally);
	driver->has_more |= item->tally.has_more;
	if (had_key && !has_yielding_key(item->dataset))
		plan_readers_again(driver, item);
	(void) expire_rows(driver, item);
}

/*
 * Does the item read a table that the second round has changed, and can it run again?  One that
 * reads more than tables would see another moment of those, and a snapshot needs a new version.
 */
static bool
must_follow(const Driver *driver, const RefreshItem *item)
{
	bool reads_changed = false;

	if (driver->changed_again == NIL)
		return false;
	foreach_ptr(FlowPlan, plan, item->flows)
	{
		if (plan_has_calls(plan) || plan->flow->kind == FLOW_SNAPSHOT ||
			plan->flow->kind == FLOW_PUBLISH)
			return false;
		foreach_oid(input, graph_flow_inputs(plan->flow))
			reads_changed |= list_member_oid(driver->changed_again, input);
	}
	return reads_changed;
}

static void
run_again(Driver *driver, RefreshItem *item, SourceMemos *shared)
{
	Tally *total = &item->tally;
	Tally tally = {0};

	/* The first round may have made the plan obsolete, as by running a flow that runs once. */
	if (must_follow(driver, item))
	{
		item->flows = plan_get(item->dataset, false);
		dataset_refresh(driver->update, item->dataset, item->flows, false, shared, &tally);
		driver->has_more |= tally.has_more;
	}
	if (total->method == METHOD_NONE)
		total->method = tally.method;
	total->rows_in += tally.rows_in;
	total->inserted += tally.inserted;
	total->updated += tally.updated;
	total->deleted += tally.deleted;
	total->dropped += tally.dropped;
	if (item->awaited_id != 0)
		tally.deleted += expire_rows(driver, item);
	if (tally.inserted + tally.updated + tally.deleted > 0)
	{
		MemoryContext previous = MemoryContextSwitchTo(shared->context);

		driver->changed_again = lappend_oid(driver->changed_again, item->dataset->relid);
		MemoryContextSwitchTo(previous);
	}
}

static void
report(Driver *driver, RefreshItem *item, SourceMemos *shared)
{
	expire_report(driver, item);
	if (driver->after_item != NULL)
		driver->after_item(item, driver->arg);
}

/* Copy what an item has gained out of the memory that is about to be freed. */
static void
keep_outcome(RefreshItem *item)
{
	Dataset *dataset = item->dataset;

	if (item->tally.reason != NULL)
		item->tally.reason = pstrdup(item->tally.reason);
	if (!item->is_skipped)
		*dataset = *dataset_by_id(dataset->id);
}

/* Take each item through one stage, in a memory context of its own. */
static void
run_stage(Driver *driver, void (*stage)(Driver *, RefreshItem *, SourceMemos *),
		  SourceMemos *shared)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt dataset", ALLOCSET_DEFAULT_SIZES);

	foreach_ptr(RefreshItem, item, driver->items)
	{
		MemoryContext previous = MemoryContextSwitchTo(context);
		instr_time start;
		instr_time elapsed;

		if (!item->is_skipped)
		{
			driver->current = item->dataset;
			activity_set_dataset(item->dataset->id);
		}
		INSTR_TIME_SET_CURRENT(start);
		stage(driver, item, shared);
		INSTR_TIME_SET_CURRENT(elapsed);
		INSTR_TIME_SUBTRACT(elapsed, start);
		item->microseconds += (int64) INSTR_TIME_GET_MICROSEC(elapsed);
		MemoryContextSwitchTo(previous);
		if (stage != report)
			keep_outcome(item);
		driver->current = NULL;
		MemoryContextReset(context);
	}
	MemoryContextDelete(context);
}

/* Run the planned items.  After an error, the caller must call references_end(). */
void
driver_run(Driver *driver)
{
	SourceMemos shared = {CurrentMemoryContext};
	bool has_waiting_rows = false;

	check_for_gains(driver);
	PushActiveSnapshot(GetTransactionSnapshot());
	driver_check_losses(driver);
	postpone_references(driver->items);
	prepare_sources(driver, &shared);
	run_stage(driver, run_first, &shared);
	foreach_ptr(RefreshItem, item, driver->items)
		has_waiting_rows |= item->awaited_id != 0;
	if (has_waiting_rows && list_length(driver->items) > 1)
		run_stage(driver, run_again, &shared);
	run_stage(driver, report, &shared);
	if (driver->after_all != NULL)
		driver->after_all(driver->arg);
	check_references(driver);
	finish_sources(driver, &shared);
	PopActiveSnapshot();
}
