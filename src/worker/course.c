/*
 * The course of one running update, as its scheduler follows it.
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
#include "util/compat.h"
#include "util/errors.h"
#include "util/settings.h"
#include "util/task.h"
#include "util/wake.h"
#include "worker/announce.h"
#include "worker/course.h"
#include "worker/mail.h"
#include "worker/pool.h"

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
	Course *course;
	List *active;
	List *old_agenda;
} Building;

static void
build_agenda(void *arg)
{
	Building *building = arg;

	building->course->agenda =
		agenda_build(building->course->update, building->active, building->old_agenda);
}

/*
 * Call in a transaction.  active lists the active updates.  An old course of the same update, if
 * there is one, is for the caller to free.
 */
Course *
course_create(int64 update_id, List *active, const Course *old)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt course", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Course *course = palloc0(sizeof(Course));
	const ErrorData *error;

	course->context = context;
	course->update = update_get(update_id, NULL);
	course->pipeline = pipeline_get(course->update->pipeline);
	course->outcome = UPDATE_COMPLETED;
	if ((error = attempt_anything(build_agenda,
								  &(Building){course, active, old ? old->agenda : NIL})) != NULL)
	{
		course->outcome = UPDATE_FAILED;
		course->error = error->message;
	}
	MemoryContextSwitchTo(previous);
	MemoryContextSetParent(context, TopMemoryContext);
	return course;
}

/* There must be an idle worker. */
void
course_start_job(Course *course, AgendaEntry *entry)
{
	Job job = {.update_id = course->update->id,
			   .follows_kafka = entry->kafka_update_id != 0,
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
course_note_mail_failure(int64 update_id, const char *why)
{
	const Update *update = why ? update_get(update_id, NULL) : NULL;

	if (update != NULL)
		event_add(update, NULL, "warning", "mail failed", psprintf("could not send mail: %s", why),
				  NULL);
}

/* Mail leaves the database, and an error can quote a row, so it only says where to look. */
static void
send_mail(const Course *course, const char *dataset)
{
	const Update *update = course->update;
	List *addresses = pipeline_get(update->pipeline)->notify;

	if (addresses != NIL)
		course_note_mail_failure(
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
tell_of_failure(const Course *course, const AgendaEntry *entry, List *skipped)
{
	task_begin_transaction();
	announce_dataset(course->update, entry->name, "failed");
	foreach_ptr(AgendaEntry, other, skipped)
	{
		event_add(course->update, &(Dataset){.id = other->dataset_id, .name = other->name},
				  "warning", "skipped", psprintf("%s, which is upstream, has failed", entry->name),
				  NULL);
		announce_dataset(course->update, other->name, "skipped");
	}
	if (course->update->is_continuous && course->outcome == UPDATE_COMPLETED)
		send_mail(course, entry->name);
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

/* In production a continuous update never gives up: it only tells, when a triggered one would have.
 */
static void
handle_failure(Course *course, AgendaEntry *entry, uint64 turn, const char *error,
			   TimestampTz failed_at)
{
	int retries = course->pipeline->is_development ? 0 : course->pipeline->retries;

	if (++entry->failures <= retries ||
		(course->update->is_continuous && !course->pipeline->is_development))
	{
		try_again(entry, turn, back_off(entry->failures));
		if (entry->failures == retries + 1)
			tell_of_failure(course, entry, NIL);
		return;
	}
	if (course->outcome == UPDATE_COMPLETED)
	{
		course->outcome = UPDATE_FAILED;
		course->error =
			MemoryContextStrdup(course->context, psprintf("%s: %s", entry->name, error));
		course->failed_dataset = entry->name;
		course->failed_at = failed_at;
	}
	entry->due_turn = 0;
	tell_of_failure(course, entry, agenda_skip_below(entry));
}

/* A worker that has gone cannot put its dataset's failure on record. */
static void
handle_loss(Course *course, AgendaEntry *entry, uint64 turn)
{
	const char *error = "its worker keeps ending";

	task_begin_transaction();
	event_add(course->update, &(Dataset){.id = entry->dataset_id, .name = entry->name}, "error",
			  "failed", error, NULL);
	task_commit();
	handle_failure(course, entry, turn, error, GetCurrentTimestamp());
}

static void
handle_success(const Course *course, AgendaEntry *entry, uint64 turn, const Job *job)
{
	TimestampTz now = GetCurrentTimestamp();

	entry->failures = entry->losses = entry->waits = 0;
	entry->runs_once = false;
	if (job->has_more)
		agenda_continue(course->agenda, entry, turn);
	if (job->is_polled && course->update->is_continuous)
		entry->poll_at = Max(TimestampTzPlusMilliseconds(now, (int64) dlt_poll_interval),
							 job->started_at + ((now - job->started_at) * POLL_SHARE));
}

static void
handle_busy(const Course *course, AgendaEntry *entry, uint64 turn)
{
	try_again(entry, turn, Min(BUSY_MS << Min(entry->waits, PATIENT_WAITS), MAX_BUSY_MS));
	if (entry->waits++ != PATIENT_WAITS)
		return;
	task_begin_transaction();
	event_add(course->update, &(Dataset){.id = entry->dataset_id, .name = entry->name}, "warning",
			  "waiting", "another session holds a lock that its refresh needs", NULL);
	task_commit();
}

/* Call outside any transaction. */
void
course_end_job(Course *course, const Job *job)
{
	AgendaEntry *entry = agenda_find(course->agenda, job->dataset_ids[0]);
	uint64 turn;

	if (entry == NULL)
		return;
	turn = entry->running_turn;
	entry->running_turn = 0;
	if (job->result == JOB_DONE)
		handle_success(course, entry, turn, job);
	else if (job->result == JOB_CANCELLED)
		course->outcome = UPDATE_CANCELLED;
	else if (job->result == JOB_BUSY)
		handle_busy(course, entry, turn);
	else if (job->result == JOB_LOST && ++entry->losses <= MAX_LOSSES)
		try_again(entry, turn, BUSY_MS);
	else if (job->result == JOB_LOST)
		handle_loss(course, entry, turn);
	else
		handle_failure(course, entry, turn, job->error, job->started_at);

	/* Nothing tells when an outage is over. */
	if (job->met_outage)
		agenda_shorten_back_off(entry);
}

/* Once for each update.  Call outside any transaction. */
void
course_tell_of_wait(Course *course)
{
	char *message = psprintf("update " INT64_FORMAT " is waiting for a free background worker slot",
							 course->update->id);

	if (course->has_told_of_wait)
		return;
	course->has_told_of_wait = true;
	ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED), errmsg("%s", message),
			errhint(NO_SLOT_HINT));
	task_begin_transaction();
	event_add(course->update, NULL, "warning", "waiting", message,
			  "{\"hint\": \"" NO_SLOT_HINT "\"}");
	task_commit();
}

bool
course_is_over(const Course *course)
{
	if (course->update->is_continuous)
		return course->outcome != UPDATE_COMPLETED;
	return course->outcome == UPDATE_CANCELLED || agenda_is_done(course->agenda);
}

/* Put the outcome on record, unless someone is changing the pipeline.  Call outside any
 * transaction. */
bool
course_try_end(Course *course)
{
	Update *update;
	bool is_locked;

	pool_cancel(course->update->id);
	task_begin_transaction();
	is_locked = pipeline_try_lock(course->update->pipeline);
	update = is_locked ? update_get(course->update->id, NULL) : NULL;
	if (update != NULL && update_is_active(update))
	{
		retention_trim_updates(update->id);
		if (course->failed_dataset != NULL && redact_is_due(course->failed_at))
			course->error = REDACTED_ERROR;
		update_end(update, course->outcome, course->error);
		announce_state(update);
		if (update->state == UPDATE_FAILED)
			send_mail(course, course->failed_dataset);
	}
	task_commit();
	return is_locked;
}
