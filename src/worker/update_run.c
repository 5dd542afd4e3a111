/*
 * The scheduler's state for one running update: its jobs, retries and outcome.
 *
 * None of this is stored.  After a crash an update starts again from the top, and finds nothing to
 * do for the datasets that it had finished.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/event.h"
#include "catalog/redact.h"
#include "catalog/retention.h"
#include "shmem/wake.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/settings.h"
#include "util/task.h"
#include "worker/announce.h"
#include "worker/mail.h"
#include "worker/pool.h"
#include "worker/update_run.h"

#define FIRST_BACK_OFF_MS 500
#define MAX_BACK_OFF_MS 60000
#define BUSY_MS 10
#define MAX_BUSY_MS 1000

/* After giving way so often in a row, a lock is told of, and a conflict counts as a failure. */
#define PATIENT_WAITS 8

/* A worker that is ended from outside is no fault of its dataset, unless it always happens. */
#define MAX_LOSSES 20

/* Polling takes at most one part in so many of a worker's time. */
#define POLL_SHARE 10

typedef struct Building
{
	UpdateRun *run;
	List *active;
	List *old_agenda;
} Building;

static void
build_agenda(void *arg)
{
	Building *building = arg;

	building->run->agenda =
		agenda_build(building->run->update, building->active, building->old_agenda);
}

/*
 * Make the state for a running update, in a memory context of its own.  Call in a transaction.
 * active lists the active updates.  old is the update's earlier state, or NULL; the caller frees
 * it.
 */
UpdateRun *
update_run_create(int64 update_id, List *active, const UpdateRun *old)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt update run", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	UpdateRun *run = palloc0(sizeof(UpdateRun));
	const ErrorData *error;

	run->context = context;
	run->update = update_get(update_id, NULL);
	run->pipeline = pipeline_get(run->update->pipeline);
	run->outcome = UPDATE_COMPLETED;
	error = attempt_anything(build_agenda, &(Building){run, active, old ? old->agenda : NIL});
	if (error != NULL)
	{
		run->outcome = UPDATE_FAILED;
		run->error = error->message;
	}
	MemoryContextSwitchTo(previous);
	MemoryContextSetParent(context, TopMemoryContext);
	return run;
}

/* There must be an idle worker. */
void
update_run_start_job(UpdateRun *run, AgendaEntry *entry)
{
	Job job = {.update_id = run->update->id,
			   .stays_connected = entry->listener_update_id != 0,
			   .has_waited_long = entry->waits >= PATIENT_WAITS,
			   .started_at = GetCurrentTimestamp()};

	foreach_int(id, entry->dataset_ids)
		job.dataset_ids[job.dataset_count++] = id;
	entry->running_turn = entry->due_turn;
	entry->due_turn = 0;
	pool_assign(&job);
}

/* Call in a transaction. */
void
update_run_note_mail_failure(int64 update_id, const char *why)
{
	const Update *update = why ? update_get(update_id, NULL) : NULL;

	if (update != NULL)
		event_add(update, NULL, "warning", "mail failed", psprintf("could not send mail: %s", why),
				  NULL);
}

/* Mail leaves the database, and an error can quote a row, so it only says where to look. */
static void
send_mail(const UpdateRun *run, const char *dataset)
{
	const Update *update = run->update;
	List *addresses = pipeline_get(update->pipeline)->notify;

	if (addresses != NIL)
		update_run_note_mail_failure(
			update->id,
			mail_send(
				update->id, addresses, psprintf("dlt: pipeline %s failed", update->pipeline),
				psprintf("Update " INT64_FORMAT " of pipeline %s in database %s failed%s%s.\n\n"
						 "To see why:\nSELECT * FROM dlt.event_log WHERE update_id = " INT64_FORMAT
						 " AND level = 'error';\n",
						 update->id, update->pipeline, get_database_name(MyDatabaseId),
						 dataset ? " at dataset " : "", dataset ? dataset : "", update->id)));
}

static void
tell_of_failure(const UpdateRun *run, const AgendaEntry *entry, List *skipped)
{
	task_begin_transaction();
	announce_dataset(run->update, entry->name, "failed");
	foreach_ptr(AgendaEntry, other, skipped)
	{
		event_add(run->update, &(Dataset){.id = other->dataset_id, .name = other->name}, "warning",
				  "skipped", psprintf("%s, which is upstream, has failed", entry->name), NULL);
		announce_dataset(run->update, other->name, "skipped");
	}
	if (run->update->is_continuous && run->outcome == UPDATE_COMPLETED)
		send_mail(run, entry->name);
	task_commit();
}

static void
try_again(AgendaEntry *entry, uint64 turn, int64 milliseconds)
{
	entry->due_turn = turn;
	entry->tried_at = GetCurrentTimestamp();
	entry->not_before = TimestampTzPlusMilliseconds(entry->tried_at, milliseconds);
}

static int64
back_off(int attempts)
{
	return Min((int64) FIRST_BACK_OFF_MS << Min(attempts - 1, 10), MAX_BACK_OFF_MS);
}

/*
 * Retry a failed entry with exponential back-off, or fail the update once the retries are used up.
 * A continuous update in production only reports the failure then, and goes on retrying.
 */
static void
handle_failure(UpdateRun *run, AgendaEntry *entry, uint64 turn, const char *error,
			   TimestampTz failed_at)
{
	int retries = run->pipeline->is_development ? 0 : run->pipeline->retries;

	if (++entry->failures <= retries ||
		(run->update->is_continuous && !run->pipeline->is_development))
	{
		try_again(entry, turn, back_off(entry->failures));
		if (entry->failures == retries + 1)
			tell_of_failure(run, entry, NIL);
		return;
	}
	if (run->outcome == UPDATE_COMPLETED)
	{
		run->outcome = UPDATE_FAILED;
		run->error = MemoryContextStrdup(run->context, psprintf("%s: %s", entry->name, error));
		run->failed_dataset = entry->name;
		run->failed_at = failed_at;
	}
	entry->due_turn = 0;
	tell_of_failure(run, entry, agenda_skip_below(entry));
}

/* A worker that has gone cannot put its dataset's failure on record. */
static void
handle_loss(UpdateRun *run, AgendaEntry *entry, uint64 turn)
{
	const char *error = "its worker keeps ending";

	task_begin_transaction();
	event_add(run->update, &(Dataset){.id = entry->dataset_id, .name = entry->name}, "error",
			  "failed", error, NULL);
	task_commit();
	handle_failure(run, entry, turn, error, GetCurrentTimestamp());
}

static void
handle_success(const UpdateRun *run, AgendaEntry *entry, uint64 turn, const Job *job)
{
	TimestampTz now = GetCurrentTimestamp();

	entry->failures = entry->losses = entry->waits = 0;
	entry->runs_once = false;
	if (job->has_more)
		agenda_continue(run->agenda, entry, turn);
	if (job->is_polled && run->update->is_continuous)
		entry->poll_at = Max(TimestampTzPlusMilliseconds(now, (int64) dlt_poll_interval),
							 job->started_at + ((now - job->started_at) * POLL_SHARE));
}

static void
handle_busy(const UpdateRun *run, AgendaEntry *entry, uint64 turn)
{
	try_again(entry, turn, Min(BUSY_MS << Min(entry->waits, PATIENT_WAITS), MAX_BUSY_MS));
	if (entry->waits++ != PATIENT_WAITS)
		return;
	task_begin_transaction();
	event_add(run->update, &(Dataset){.id = entry->dataset_id, .name = entry->name}, "warning",
			  "waiting", "another session holds a lock that its refresh needs", NULL);
	task_commit();
}

/* Call outside any transaction. */
void
update_run_end_job(UpdateRun *run, const Job *job)
{
	AgendaEntry *entry = agenda_find(run->agenda, job->dataset_ids[0]);
	uint64 turn;

	if (entry == NULL)
		return;
	turn = entry->running_turn;
	entry->running_turn = 0;
	if (job->result == JOB_DONE)
		handle_success(run, entry, turn, job);
	else if (job->result == JOB_CANCELLED)
		run->outcome = UPDATE_CANCELLED;
	else if (job->result == JOB_BUSY)
		handle_busy(run, entry, turn);
	else if (job->result == JOB_LOST && ++entry->losses <= MAX_LOSSES)
		try_again(entry, turn, BUSY_MS);
	else if (job->result == JOB_LOST)
		handle_loss(run, entry, turn);
	else
		handle_failure(run, entry, turn, job->error, job->started_at);

	/* Nothing tells when an outage is over. */
	if (job->met_outage)
		agenda_shorten_back_off(entry);
}

/* Warn, once, that the update waits for a background worker slot.  Call outside any transaction. */
void
update_run_tell_of_wait(UpdateRun *run)
{
	char *message = psprintf("update " INT64_FORMAT " is waiting for a free background worker slot",
							 run->update->id);

	if (run->has_told_of_wait)
		return;
	run->has_told_of_wait = true;
	ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED), errmsg("%s", message),
			errhint(NO_SLOT_HINT));
	task_begin_transaction();
	event_add(run->update, NULL, "warning", "waiting", message, "{\"hint\": \"" NO_SLOT_HINT "\"}");
	task_commit();
}

bool
update_run_is_over(const UpdateRun *run)
{
	if (run->update->is_continuous)
		return run->outcome != UPDATE_COMPLETED;
	return run->outcome == UPDATE_CANCELLED || agenda_is_done(run->agenda);
}

/*
 * Record the update's outcome.  Returns false if another session has locked the pipeline.  Call
 * outside any transaction.
 */
bool
update_run_try_end(UpdateRun *run)
{
	Update *update;
	bool is_locked;

	pool_cancel(run->update->id);
	task_begin_transaction();
	is_locked = pipeline_try_lock(run->update->pipeline);
	update = is_locked ? update_get(run->update->id, NULL) : NULL;
	if (update != NULL && update_is_active(update))
	{
		retention_trim_updates(update->id);
		if (run->failed_dataset != NULL && redact_is_due(run->failed_at))
			run->error = REDACTED_ERROR;
		update_end(update, run->outcome, run->error);
		announce_state(update);
		if (update->state == UPDATE_FAILED)
			send_mail(run, run->failed_dataset);
	}
	task_commit();
	return is_locked;
}
