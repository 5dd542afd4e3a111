/*
 * The SQL functions that declare, start and stop pipelines.
 *
 * They only write the catalog.  The scheduler hears of that when the transaction commits, so one
 * that rolls back has done nothing.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "commands/event_trigger.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "catalog/access.h"
#include "catalog/event.h"
#include "catalog/pipeline.h"
#include "refresh/refresh.h"
#include "shmem/shared_state.h"
#include "shmem/wake.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/restore.h"
#include "worker/announce.h"
#include "worker/launcher.h"
#include "worker/mail.h"
#include "worker/schedule.h"

#define MAX_RETRIES 1000
#define WAIT_STEP_MS 5
#define SUMMON_STEPS 100

CHECKED_FUNCTION_INFO_V1(dlt_create_pipeline);
CHECKED_FUNCTION_INFO_V1(dlt_drop_pipeline);
PG_FUNCTION_INFO_V1(dlt_drop_owned);
CHECKED_FUNCTION_INFO_V1(dlt_start);
CHECKED_FUNCTION_INFO_V1(dlt_stop);
CHECKED_FUNCTION_INFO_V1(dlt_wait);
CHECKED_FUNCTION_INFO_V1(dlt_jobs);

static bool
has_owner(const Pipeline *pipeline)
{
	return OidIsValid(pipeline->owner);
}

static void
refuse_unknown(const char *name)
{
	List *names = NIL;

	foreach_ptr(Dataset, dataset, access_visible_datasets())
		names = strings_add(names, dataset_pipeline(dataset));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("pipeline \"%s\" does not exist", name),
			names != NIL ? errhint("The nearest names are: %s.", names_nearest(name, names)) :
						   errhint("Define a dataset in it, or call dlt.create_pipeline."));
}

/* Owning a dataset in a pipeline does not give a role one that a schema names. */
static bool
may_claim(const char *name)
{
	Oid schema = get_namespace_oid(name, true);

	return !OidIsValid(schema) ||
		   namespace_aclcheck(schema, GetUserId(), ACL_CREATE) == ACLCHECK_OK;
}

/*
 * Require that the caller may manage the pipeline.  A pipeline that is not declared, or whose owner
 * is gone, is open to whoever owns a dataset in it.
 */
static void
require_rights(const Pipeline *pipeline, bool must_exist)
{
	bool exists = pipeline->is_declared;
	bool is_allowed = exists && access_acts_for(pipeline->owner);

	if (!has_owner(pipeline))
	{
		foreach_ptr(Dataset, dataset, dataset_all())
		{
			if (strcmp(dataset_pipeline(dataset), pipeline->name) != 0)
				continue;
			exists = true;
			is_allowed |= relation_is_owned(dataset->relid);
		}
	}
	if (!exists && must_exist)
		refuse_unknown(pipeline->name);
	if ((exists && !is_allowed) ||
		(!must_exist && !has_owner(pipeline) && !may_claim(pipeline->name)))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of pipeline \"%s\"", pipeline->name));
}

/*
 * Lock and return the pipeline that the first argument names.  Rights are checked before locking
 * too, so that a role without them cannot hold the lock.
 */
static Pipeline *
open_pipeline(FunctionCallInfo fcinfo, const char *function, const char *argument, bool must_exist)
{
	Pipeline *pipeline;

	access_begin(function);
	arg_require(fcinfo, 0, argument);
	pipeline = pipeline_get(arg_label(fcinfo, 0, argument));
	require_rights(pipeline, must_exist);
	pipeline_lock(pipeline->name);
	pipeline = pipeline_get(pipeline->name);
	require_rights(pipeline, must_exist);
	return pipeline;
}

static void
warn_unless_preloaded(void)
{
	if (!launcher_is_registered())
		ereport(
			WARNING, errcode(ERRCODE_WARNING),
			errmsg("the workers of dlt will not outlive a restart of the server"),
			errhint("Add dlt to shared_preload_libraries, or call dlt.start after each restart."));
}

static int
read_count(FunctionCallInfo fcinfo, int number, const char *name, int least, int most, int fallback)
{
	int value = PG_ARGISNULL(number) ? fallback : PG_GETARG_INT32(number);

	if (value < least || value > most)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s cannot be %d", name, value),
				errhint("Give a number from %d to %d.", least, most));
	return value;
}

static void
set_timing(Pipeline *pipeline, const char *mode, char *schedule)
{
	if (mode != NULL && pg_strcasecmp(mode, "triggered") != 0 &&
		pg_strcasecmp(mode, "continuous") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unrecognized mode \"%s\"", mode),
				errhint("Use 'triggered' or 'continuous'."));
	if (mode != NULL)
		pipeline->is_continuous = pg_strcasecmp(mode, "continuous") == 0;
	if (schedule != NULL && !string_equal(schedule, pipeline->schedule))
	{
		bool is_set = *schedule != '\0';

		pipeline->schedule = is_set ? schedule : NULL;
		pipeline->time_zone = is_set ? pstrdup(pg_get_timezone_name(session_timezone)) : NULL;
		pipeline->next_run_at =
			is_set ? schedule_next(schedule, pipeline->time_zone, 0, GetCurrentTimestamp()) : 0;
	}
	if (pipeline->is_continuous && pipeline->schedule != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("continuous pipeline \"%s\" cannot have a schedule", pipeline->name),
				errhint("Remove it with schedule => ''."));
}

Datum
dlt_create_pipeline(PG_FUNCTION_ARGS)
{
	Pipeline *pipeline = open_pipeline(fcinfo, "create_pipeline", "name", false);

	if (!has_owner(pipeline))
		pipeline_take(pipeline);
	set_timing(pipeline, arg_text(fcinfo, 1), arg_text(fcinfo, 2));
	pipeline->is_development = arg_bool(fcinfo, 3, pipeline->is_development);
	pipeline->max_workers =
		read_count(fcinfo, 4, "max_workers", 1, MAX_WORKER_SLOTS, pipeline->max_workers);
	pipeline->retries = read_count(fcinfo, 5, "retries", 0, MAX_RETRIES, pipeline->retries);
	if (!PG_ARGISNULL(6))
		pipeline->notify = arg_strings(fcinfo, 6, "notify");
	foreach_ptr(char, address, pipeline->notify)
		mail_check_address(address);
	pipeline_save(pipeline);

	if (pipeline->schedule == NULL)
		wake_for_definitions();
	else
	{
		warn_unless_preloaded();
		wake_or_summon();
	}
	PG_RETURN_VOID();
}

static List *
active_updates(const Pipeline *pipeline)
{
	List *updates = NIL;

	foreach_ptr(Update, update, update_list_active())
	{
		if (strcmp(update->pipeline, pipeline->name) == 0)
			updates = lappend(updates, update);
	}
	return updates;
}

static void
stop(const Pipeline *pipeline)
{
	foreach_ptr(Update, update, active_updates(pipeline))
	{
		if (!pipeline->is_declared && !access_acts_for(update->role))
			continue;
		update_end(update, UPDATE_CANCELLED, NULL);
		announce_state(update);
	}
	wake_for_definitions();
}

Datum
dlt_stop(PG_FUNCTION_ARGS)
{
	stop(open_pipeline(fcinfo, "stop", "pipeline", true));
	PG_RETURN_VOID();
}

Datum
dlt_drop_pipeline(PG_FUNCTION_ARGS)
{
	const Pipeline *pipeline = open_pipeline(fcinfo, "drop_pipeline", "name", true);

	stop(pipeline);
	pipeline_delete(pipeline);
	PG_RETURN_VOID();
}

/* The event trigger by which a pipeline goes with the type that says who owns it. */
Datum
dlt_drop_owned(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is only for the event triggers of dlt"));

	/* Under another version, the pipeline stays without an owner, and its updates fail. */
	if (!extension_is_current())
		PG_RETURN_VOID();
	foreach_ptr(Pipeline, seen, pipeline_all())
	{
		const Pipeline *pipeline;
		char *message;

		if (has_owner(seen) || !OidIsValid(seen->owner_type))
			continue;
		pipeline_lock(seen->name);
		pipeline = pipeline_get(seen->name);
		if (!pipeline->is_declared || has_owner(pipeline))
			continue;
		stop(pipeline);
		pipeline_delete(pipeline);
		message = psprintf("pipeline \"%s\" was dropped with its owner's objects", pipeline->name);
		ereport(NOTICE, errmsg("%s", message));
		event_add(NULL, NULL, "warning", "dropped", message, NULL);
	}
	PG_RETURN_VOID();
}

/* The selector is resolved now, under the caller's search_path. */
static Selection
select_datasets(Update *update)
{
	Selection chosen = selector_resolve(update->selector ? update->selector : "*", true);
	Selection selection = {.named_ids = chosen.named_ids};
	List *ids = NIL;

	foreach_ptr(Dataset, dataset, chosen.datasets)
	{
		if (!update_selects(update, dataset))
			continue;
		selection.datasets = lappend(selection.datasets, dataset);
		selection.ids = bms_add_member(selection.ids, dataset->id);
		ids = lappend_int(ids, dataset->id);
	}
	if (update->selector != NULL && ids == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("no dataset of pipeline \"%s\" matches \"%s\"", update->pipeline,
					   update->selector),
				errhint("The view dlt.datasets shows the pipeline of each."));
	update->selected_ids = update->selector ? ids : NIL;
	return selection;
}

/*
 * Return the active continuous update that dlt.start is to reuse, or NULL.  If it does not match
 * the request, raise an error: it never ends, so a queued update would never run.
 */
static Update *
find_continuous(const Pipeline *pipeline, const char *selector, bool needs_new)
{
	foreach_ptr(Update, update, active_updates(pipeline))
	{
		if (!update->is_continuous)
			continue;

		/* After REASSIGN OWNED, the update of the former owner could only go on failing. */
		if (has_owner(pipeline) && !has_privs_of_role(update->role, pipeline->owner))
		{
			stop(pipeline);
			return NULL;
		}
		if (!pipeline->is_continuous || needs_new || !string_equal(selector, update->selector))
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("pipeline \"%s\" is already running continuously", pipeline->name),
					errhint("Stop it first, with dlt.stop."));
		return update;
	}
	return NULL;
}

Datum
dlt_start(PG_FUNCTION_ARGS)
{
	const Pipeline *pipeline = open_pipeline(fcinfo, "start", "pipeline", true);
	const char *selector = arg_text(fcinfo, 1);
	bool full_refresh = arg_bool(fcinfo, 2, false);
	bool allow_loss = arg_bool(fcinfo, 3, false);
	Update *update = find_continuous(pipeline, selector, full_refresh || allow_loss);

	if (update == NULL)
	{
		Selection selection;

		update = update_begin(selector, full_refresh);
		update->started_at = 0;
		update->pipeline = pipeline->name;
		update->is_continuous = pipeline->is_continuous;
		update->allow_loss = allow_loss;
		selection = select_datasets(update);
		if (full_refresh)
			update->full_ids = refresh_decide_full(selection, update->allow_loss);
		update_save(update);
	}
	warn_unless_preloaded();
	restore_end();
	wake_or_summon();
	PG_RETURN_INT64(update->id);
}

static const Update *
get_awaited_update(int64 id)
{
	bool is_uncommitted = false;
	const Update *update = update_get(id, &is_uncommitted);

	if (update == NULL || !access_acts_for(update->role))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("update " INT64_FORMAT " does not exist", id),
				errhint("The view dlt.updates lists those that you may see."));
	else if (is_uncommitted && update_is_active(update))
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot wait for update " INT64_FORMAT " in the transaction that started it",
					   id),
				errhint("It runs once that transaction commits, so wait in a later one."));
	return update;
}

Datum
dlt_wait(PG_FUNCTION_ARGS)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt wait", ALLOCSET_SMALL_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	TimestampTz until = DT_NOEND;
	const Update *update;
	UpdateState state;

	arg_require(fcinfo, 0, "update_id");
	if (!PG_ARGISNULL(1))
		until = DatumGetTimestampTz(DirectFunctionCall2(timestamptz_pl_interval,
														TimestampTzGetDatum(GetCurrentTimestamp()),
														PG_GETARG_DATUM(1)));
	for (int64 step = 1; update_is_active(update = get_awaited_update(PG_GETARG_INT64(0))) &&
						 GetCurrentTimestamp() < until;
		 step++)
	{
		/* Without a launcher, nobody else would try again to start the scheduler. */
		if (step % SUMMON_STEPS == 0 && !RecoveryInProgress())
			(void) scheduler_summon();
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, WAIT_STEP_MS,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		MemoryContextReset(context);
	}
	state = update->state;
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	PG_RETURN_TEXT_P(cstring_to_text(update_state_name(state)));
}

Datum
dlt_jobs(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	SharedState *shared = shared_state_try_get();

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; shared != NULL && i < MAX_WORKER_SLOTS; i++)
	{
		WorkerSlot slot;

		SpinLockAcquire(&shared->mutex);
		slot = shared->workers[i];
		SpinLockRelease(&shared->mutex);
		if (slot.state != WORKER_WORKING || slot.database != MyDatabaseId)
			continue;
		for (int j = 0; j < slot.job.dataset_count; j++)
		{
			const Dataset *dataset = dataset_by_id(slot.job.dataset_ids[j]);

			if (dataset == NULL || !relation_is_visible(dataset->relid))
				continue;
			tuplestore_putvalues(result->setResult, result->setDesc,
								 (Datum[]){Int32GetDatum(slot.pid),
										   Int64GetDatum(slot.job.update_id),
										   Int32GetDatum(slot.job.dataset_ids[j]),
										   TimestampTzGetDatum(slot.job.started_at)},
								 (bool[4]){0});
		}
	}
	return (Datum) 0;
}
