/*
 * The scheduler: the process that hands out a database's jobs.
 *
 * It runs nothing of its users' and waits for none of their locks, so whatever one pipeline does,
 * it can go on serving the others.  It exists only while there is work, or will soon be.  On any
 * error it exits, and its successor starts afresh from the catalog.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "catalog/pg_database.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/retention.h"
#include "shmem/activity.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/query.h"
#include "util/restore.h"
#include "util/task.h"
#include "worker/launcher.h"
#include "worker/mail.h"
#include "worker/pool.h"
#include "worker/scheduler_slot.h"
#include "worker/update_run.h"
#include "worker/updates.h"

#define TICK_MS 1000
#define SOON_MS 20		/* for mail, a pipeline's lock, or a slot */
#define REVIEW_MS 60000 /* for what no commit tells of, such as expired events */
#define IDLE_MS 2000	/* until a worker is let go */
#define STAY_MS 5000	/* it is not worth leaving for less */

typedef struct Scheduler
{
	List *runs; /* of UpdateRun, least recently served first */
	bool must_read_catalog;
	bool has_definitions;
	bool has_prepared;
	bool has_told_of_version;
	TimestampTz due_at;
	TimestampTz tick_at;
	TimestampTz review_at;
	TimestampTz wake_at;
} Scheduler;

PGDLLEXPORT void dlt_scheduler_main(Datum database);

static void
wake_in(Scheduler *self, int milliseconds)
{
	self->wake_at =
		Min(self->wake_at, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds));
}

static UpdateRun *
find_run(const Scheduler *self, int64 update_id)
{
	foreach_ptr(UpdateRun, run, self->runs)
	{
		if (run->update->id == update_id)
			return run;
	}
	return NULL;
}

static void
put_last(Scheduler *self, UpdateRun *run)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	self->runs = lappend(list_delete_ptr(self->runs, run), run);
	MemoryContextSwitchTo(previous);
}

static void
remove_run(Scheduler *self, UpdateRun *run)
{
	self->runs = list_delete_ptr(self->runs, run);
	MemoryContextDelete(run->context);
}

static bool
is_continuous(const Scheduler *self)
{
	foreach_ptr(UpdateRun, run, self->runs)
	{
		if (run->update->is_continuous)
			return true;
	}
	return false;
}

/* A triggered update keeps the datasets that it began with, and a continuous one follows changes.
 */
static void
follow_updates(Scheduler *self, List *active)
{
	List *stopped = list_copy(self->runs);

	foreach_ptr(Update, update, active)
	{
		UpdateRun *old = find_run(self, update->id);

		stopped = list_delete_ptr(stopped, old);
		if (update->state != UPDATE_RUNNING ||
			(old != NULL &&
			 (!update->is_continuous || !self->has_definitions || update_run_is_over(old))))
			continue;
		put_last(self, update_run_create(update->id, active, old));
		if (old != NULL)
			remove_run(self, old);
	}
	foreach_ptr(UpdateRun, run, stopped)
	{
		pool_cancel(run->update->id);
		remove_run(self, run);
	}
}

/*
 * Nothing tells of the end of a restore or of ALTER EXTENSION, so we stay and look again.  A
 * library that was not preloaded may itself be what is out of date, and then only leaving helps.
 */
static UpdateQueue
advance_if_ready(Scheduler *self)
{
	UpdateQueue later = {.due_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), TICK_MS)};
	UpdateQueue queue;

	if (!extension_is_current())
	{
		if (!self->has_told_of_version)
			extension_check_version(WARNING);
		self->has_told_of_version = true;
		return launcher_is_registered() ? later : (UpdateQueue){NIL};
	}
	if (restore_is_under_way())
		return later;
	queue = updates_advance();
	retention_delete_expired();
	return queue;
}

static void
read_catalog(Scheduler *self)
{
	UpdateQueue queue = {NIL};

	task_begin_transaction();
	if (OidIsValid(get_extension_oid("dlt", true)))
		queue = advance_if_ready(self);
	follow_updates(self, queue.active);
	task_commit();
	self->due_at = queue.due_at;
	self->must_read_catalog = queue.is_held_up;
	self->has_definitions = false;
	scheduler_slot_set_state(true, is_continuous(self));
}

static void
mark_sources(const Scheduler *self, const News *news)
{
	foreach_ptr(UpdateRun, run, self->runs)
	{
		if (!run->update->is_continuous)
			continue;
		if (news->source_count > MAX_WAKES)
			agenda_mark_all(run->agenda);
		for (int i = 0; i < Min(news->source_count, MAX_WAKES); i++)
			agenda_mark_source(run->agenda, news->sources[i]);
	}
}

/* DROP DATABASE and its kind wait a few seconds for other sessions to go, with this lock held. */
static void
give_way_to_database_commands(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (LockAcquire(&tag, RowExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		proc_exit(1);
}

/* COMMIT PREPARED runs no code of ours, so while any transaction is prepared we have to poll. */
static void
follow_prepared(Scheduler *self)
{
	if (self->has_prepared)
		mark_sources(self, &(News){.source_count = MAX_WAKES + 1});
	self->has_prepared =
		max_prepared_xacts > 0 && self->has_prepared &&
		query_fetch_text(
			"SELECT gid FROM pg_prepared_xacts WHERE database = current_database() LIMIT 1") != NIL;
}

static void
tick(Scheduler *self, TimestampTz now)
{
	task_begin_transaction();
	give_way_to_database_commands();
	follow_prepared(self);
	self->must_read_catalog |= !extension_is_current();
	task_commit();
	pool_shrink(is_continuous(self) ? 1 : 0, IDLE_MS);
	self->tick_at = TimestampTzPlusMilliseconds(now, TICK_MS);
	if (now < self->review_at)
		return;
	self->must_read_catalog = self->has_definitions = true;
	self->review_at = TimestampTzPlusMilliseconds(now, REVIEW_MS);
}

static void
collect_jobs(Scheduler *self)
{
	Job job;

	while (pool_collect(&job))
	{
		UpdateRun *run = find_run(self, job.update_id);

		if (run != NULL)
			update_run_end_job(run, &job);
	}
	foreach_ptr(UpdateRun, run, list_copy(self->runs))
	{
		if (!update_run_is_over(run))
			continue;
		if (!update_run_try_end(run))
		{
			wake_in(self, SOON_MS);
			continue;
		}

		/* Another continuous update may have left datasets to this one. */
		self->must_read_catalog = true;
		self->has_definitions |= run->update->is_continuous;
		remove_run(self, run);
	}
}

/*
 * Give out jobs, and return how many more workers could be used.  An update gets a further worker
 * only if that leaves one idle, so that one with long jobs cannot take them all.
 */
static int
serve_run(Scheduler *self, UpdateRun *run, bool gives_further)
{
	int running = pool_count_jobs(run->update->id);
	int most = gives_further ? run->pipeline->max_workers : 1;
	List *ready = update_run_is_over(run) ? NIL :
											agenda_ready(run->agenda, GetCurrentTimestamp(),
														 most - running, &self->wake_at);

	foreach_ptr(AgendaEntry, entry, ready)
	{
		if (pool_holds_up(entry->dataset_id, entry->listener_update_id))
			continue;
		if (pool_count(WORKER_IDLE) <= (running > 0 ? 1 : 0))
			return list_length(ready) - foreach_current_index(entry);
		update_run_start_job(run, entry);
		put_last(self, run);
		running++;
	}
	return 0;
}

/* Let dlt.pipelines know which updates found no background worker slot. */
static void
show_starved(List *runs)
{
	int64 *update_ids = palloc(sizeof(int64) * list_length(runs));

	foreach_ptr(UpdateRun, run, runs)
		update_ids[foreach_current_index(run)] = run->update->id;
	activity_set_starved(update_ids, list_length(runs));
}

/*
 * Hand out jobs round-robin, first one to each update that has none and then further ones, and
 * start workers for the jobs that are left.
 */
static void
dispatch(Scheduler *self)
{
	List *starved = NIL;
	int wanted = 0;

	foreach_ptr(UpdateRun, run, list_copy(self->runs))
	{
		if (serve_run(self, run, false) > 0)
			starved = lappend(starved, run);
	}
	foreach_ptr(UpdateRun, run, list_copy(self->runs))
		wanted += serve_run(self, run, true);

	/* If any update wants a further worker, add the one that must stay idle. */
	if (wanted > list_length(starved))
		wanted++;
	for (wanted -= pool_count(WORKER_STARTING) + pool_count(WORKER_IDLE); wanted > 0; wanted--)
	{
		if (pool_grow())
			continue;
		if (pool_count(WORKER_STARTING) == 0)
		{
			foreach_ptr(UpdateRun, run, starved)
				update_run_tell_of_wait(run);
		}
		wake_in(self, SOON_MS * 5);
		break;
	}
	show_starved(wanted > 0 && pool_count(WORKER_STARTING) == 0 ? starved : NIL);
	scheduler_slot_set_starving(starved != NIL && pool_is_empty());
}

static void
send_mail(Scheduler *self)
{
	int64 update_id;
	const char *failure = mail_advance(&update_id);

	if (failure != NULL)
	{
		task_begin_transaction();
		update_run_note_mail_failure(update_id, failure);
		task_commit();
	}
	if (mail_is_pending())
		wake_in(self, SOON_MS);
}

static bool
has_nothing_to_do(const Scheduler *self, TimestampTz now)
{
	return self->runs == NIL && !self->must_read_catalog && !mail_is_pending() &&
		   pool_count(WORKER_STARTING) + pool_count(WORKER_IDLE) == 0 &&
		   (self->due_at == 0 || self->due_at > TimestampTzPlusMilliseconds(now, STAY_MS));
}

/* Give up background worker slots that another database needs.  Returns true if we must exit. */
static bool
make_room(Scheduler *self, TimestampTz now)
{
	if (!scheduler_slot_is_crowded())
		return false;
	pool_shrink(0, SOON_MS);
	wake_in(self, SOON_MS * 2);
	return pool_is_empty() && !mail_is_pending() && !self->must_read_catalog &&
		   scheduler_slot_try_yield(
			   now, self->runs != NIL ? TimestampTzPlusMilliseconds(now, TICK_MS) : self->due_at);
}

static void
run_cycle(Scheduler *self, TimestampTz now)
{
	News news;

	self->wake_at = DT_NOEND;
	if (now >= self->tick_at)
		tick(self, now);
	collect_jobs(self);

	/* A job's commit was announced before its end, so this has all that the collected ones changed.
	 */
	news = scheduler_slot_take_news();
	self->has_definitions |= news.has_definitions;
	self->has_prepared |= news.has_prepared;
	if (self->must_read_catalog || self->has_definitions ||
		(self->due_at != 0 && now >= self->due_at))
		read_catalog(self);
	mark_sources(self, &news);
	dispatch(self);
	send_mail(self);

	foreach_ptr(UpdateRun, run, self->runs)
	{
		if (update_run_is_over(run))
			wake_in(self, SOON_MS);
	}
	if (self->must_read_catalog)
		wake_in(self, SOON_MS);
	self->wake_at =
		Min(self->wake_at, self->due_at != 0 ? Min(self->due_at, self->tick_at) : self->tick_at);
}

void
dlt_scheduler_main(Datum database)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "dlt scheduler", ALLOCSET_DEFAULT_SIZES);
	Scheduler self = {.has_prepared = true};
	bool has_scheduler_slot = scheduler_slot_claim(DatumGetObjectId(database));

	activity_set_launch(DatumGetObjectId(database), false);
	if (!has_scheduler_slot)
		return;
	task_connect(DatumGetObjectId(database));
	scheduler_slot_note_connected();
	task_give_way_to_locks();
	for (;;)
	{
		MemoryContextSwitchTo(context);
		MemoryContextReset(context);
		run_cycle(&self, GetCurrentTimestamp());
		if (has_nothing_to_do(&self, GetCurrentTimestamp()) &&
			scheduler_slot_try_leave(self.due_at))
			return;
		if (make_room(&self, GetCurrentTimestamp()))
			return;
		pgstat_report_activity(STATE_IDLE, NULL);
		task_wait(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), self.wake_at));
	}
}
