/*
 * What dlt.pipelines and dlt.progress tell of processes.
 *
 * The catalog says what should run, and shared memory who is there to run it.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/pipeline.h"
#include "catalog/update.h"
#include "shmem/activity.h"
#include "shmem/shared_state.h"
#include "shmem/wake.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/relation.h"
#include "worker/launcher.h"

/* Time enough for the launcher to send a scheduler, and for that to queue an update. */
#define OVERDUE_MS 10000

PG_FUNCTION_INFO_V1(dlt_pipeline_state);
CHECKED_FUNCTION_INFO_V1(dlt_refreshes);

/* Does this database have a scheduler that can get workers, or is one about to arrive? */
static bool
has_scheduler(void)
{
	SharedState *shared = shared_state_try_get();
	const SchedulerSlot *slot;
	bool is_there;

	/* A scheduler claims its slot before it clears its launch, so test the launch first. */
	if (wake_will_summon() || activity_is_launching())
		return true;
	if (shared == NULL)
		return false;
	SpinLockAcquire(&shared->mutex);
	slot = scheduler_slot_find(shared, MyDatabaseId, false);
	is_there = slot != NULL && slot->pid != 0 && !slot->is_starving;
	SpinLockRelease(&shared->mutex);
	return is_there;
}

static bool
role_is_gone(Oid role)
{
	return !SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(role));
}

/* The pipeline's running update, or else the first in its queue, or NULL. */
static const Update *
find_active_update(const char *pipeline)
{
	foreach_ptr(Update, update, update_list_active())
	{
		if (strcmp(update->pipeline, pipeline) == 0)
			return update;
	}
	return NULL;
}

/* Does the pipeline have work that no process will do?  update is its active update, or NULL. */
static bool
is_stalled(const Pipeline *pipeline, const Update *update)
{
	bool has_schedule = pipeline->next_run_at != 0;

	if ((update != NULL && role_is_gone(update->role)) ||
		(has_schedule && role_is_gone(pipeline->owner)))
		return true;

	/* A standby knows nothing of the primary's processes. */
	if (RecoveryInProgress())
		return false;
	if (update != NULL)
		return !has_scheduler() || activity_is_starved(update->id);
	if (!has_schedule)
		return false;

	/* Between runs, a scheduler leaves only if there is a launcher to bring it back. */
	if (!launcher_is_registered() && !has_scheduler())
		return true;
	return TimestampDifferenceExceeds(pipeline->next_run_at, GetCurrentTimestamp(), OVERDUE_MS);
}

Datum
dlt_pipeline_state(PG_FUNCTION_ARGS)
{
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	const Update *update = find_active_update(name);

	/* The update may have ended, and its scheduler left, between the two looks. */
	if (is_stalled(pipeline_get(name), update))
	{
		update = find_active_update(name);
		if (is_stalled(pipeline_get(name), update))
			PG_RETURN_TEXT_P(cstring_to_text("stalled"));
	}
	PG_RETURN_TEXT_P(cstring_to_text(update ? update_state_name(update->state) : "idle"));
}

/* The calls of dlt.refresh that are working on a dataset which the caller may see. */
Datum
dlt_refreshes(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	foreach_ptr(RunningRefresh, refresh, activity_list_refreshes())
	{
		const Dataset *dataset = dataset_by_id(refresh->dataset_id);

		if (dataset != NULL && relation_is_visible(dataset->relid))
			tuplestore_putvalues(
				result->setResult, result->setDesc,
				(Datum[]){Int32GetDatum(refresh->pid), Int64GetDatum(refresh->update_id),
						  Int32GetDatum(dataset->id), TimestampTzGetDatum(refresh->started_at)},
				(bool[4]){0});
	}
	return (Datum) 0;
}
