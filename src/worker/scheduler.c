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
#include "util/activity.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/query.h"
#include "util/restore.h"
#include "util/task.h"
#include "worker/course.h"
#include "worker/desk.h"
#include "worker/launcher.h"
#include "worker/mail.h"
#include "worker/pool.h"
#include "worker/updates.h"

#define TICK_MS 1000
#define SOON_MS 20		/* for mail, a pipeline's lock, or a slot */
#define REVIEW_MS 60000 /* for what no commit tells of, such as expired events */
#define IDLE_MS 2000	/* until a worker is let go */
#define STAY_MS 5000	/* it is not worth leaving for less */

typedef struct Scheduler
{
	List *courses; /* the one that was served last is last */
	bool must_look;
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

static Course *
find_course(const Scheduler *self, int64 update_id)
{
	foreach_ptr(Course, course, self->courses)
	{
		if (course->update->id == update_id)
			return course;
	}
	return NULL;
}

static void
put_last(Scheduler *self, Course *course)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	self->courses = lappend(list_delete_ptr(self->courses, course), course);
	MemoryContextSwitchTo(previous);
}

static void
remove_course(Scheduler *self, Course *course)
{
	self->courses = list_delete_ptr(self->courses, course);
	MemoryContextDelete(course->context);
}

static bool
is_continuous(const Scheduler *self)
{
	foreach_ptr(Course, course, self->courses)
	{
		if (course->update->is_continuous)
			return true;
	}
	return false;
}

/* A triggered update keeps the datasets that it began with, and a continuous one follows changes.
 */
static void
follow_updates(Scheduler *self, List *active)
{
	List *stopped = list_copy(self->courses);

	foreach_ptr(Update, update, active)
	{
		Course *old = find_course(self, update->id);

		stopped = list_delete_ptr(stopped, old);
		if (update->state != UPDATE_RUNNING ||
			(old != NULL &&
			 (!update->is_continuous || !self->has_definitions || course_is_over(old))))
			continue;
		put_last(self, course_create(update->id, active, old));
		if (old != NULL)
			remove_course(self, old);
	}
	foreach_ptr(Course, course, stopped)
	{
		pool_cancel(course->update->id);
		remove_course(self, course);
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
look_at_catalog(Scheduler *self)
{
	UpdateQueue queue = {NIL};

	task_begin_transaction();
	if (OidIsValid(get_extension_oid("dlt", true)))
		queue = advance_if_ready(self);
	follow_updates(self, queue.active);
	task_commit();
	self->due_at = queue.due_at;
	self->must_look = queue.is_held_up;
	self->has_definitions = false;
	desk_set_state(true, is_continuous(self));
}

static void
mark_sources(const Scheduler *self, const News *news)
{
	foreach_ptr(Course, course, self->courses)
	{
		if (course->update->is_continuous && news->source_count > MAX_WAKES)
			agenda_mark_all(course->agenda);
		for (int i = 0; course->update->is_continuous && i < Min(news->source_count, MAX_WAKES);
			 i++)
			agenda_mark_source(course->agenda, news->sources[i]);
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
	self->must_look |= !extension_is_current();
	task_commit();
	pool_shrink(is_continuous(self) ? 1 : 0, IDLE_MS);
	self->tick_at = TimestampTzPlusMilliseconds(now, TICK_MS);
	if (now < self->review_at)
		return;
	self->must_look = self->has_definitions = true;
	self->review_at = TimestampTzPlusMilliseconds(now, REVIEW_MS);
}

static void
collect_jobs(Scheduler *self)
{
	Job job;

	while (pool_collect(&job))
	{
		Course *course = find_course(self, job.update_id);

		if (course != NULL)
			course_end_job(course, &job);
	}
	foreach_ptr(Course, course, list_copy(self->courses))
	{
		if (!course_is_over(course))
			continue;
		if (!course_try_end(course))
		{
			wake_in(self, SOON_MS);
			continue;
		}

		/* Another continuous update may have left datasets to this one. */
		self->must_look = true;
		self->has_definitions |= course->update->is_continuous;
		remove_course(self, course);
	}
}

/*
 * Give out jobs, and return how many more workers could be used.  An update gets a further worker
 * only if that leaves one idle, so that one with long jobs cannot take them all.
 */
static int
serve_course(Scheduler *self, Course *course, bool gives_further)
{
	int running = pool_count_jobs(course->update->id);
	int most = gives_further ? course->pipeline->max_workers : 1;
	List *ready = course_is_over(course) ? NIL :
										   agenda_ready(course->agenda, GetCurrentTimestamp(),
														most - running, &self->wake_at);

	foreach_ptr(AgendaEntry, entry, ready)
	{
		if (pool_holds_up(entry->dataset_id, entry->kafka_update_id))
			continue;
		if (pool_count(SEAT_IDLE) <= (running > 0))
			return list_length(ready) - foreach_current_index(entry);
		course_start_job(course, entry);
		put_last(self, course);
		running++;
	}
	return 0;
}

/* Let dlt.pipelines know which courses found no slot for a worker. */
static void
show_starved(List *courses)
{
	int64 *update_ids = palloc(sizeof(int64) * list_length(courses));

	foreach_ptr(Course, course, courses)
		update_ids[foreach_current_index(course)] = course->update->id;
	activity_set_starved(update_ids, list_length(courses));
}

static void
dispatch(Scheduler *self)
{
	List *starved = NIL;
	int wanted = 0;

	foreach_ptr(Course, course, list_copy(self->courses))
	{
		if (serve_course(self, course, false) > 0)
			starved = lappend(starved, course);
	}
	foreach_ptr(Course, course, list_copy(self->courses))
		wanted += serve_course(self, course, true);

	/* With the one that is to stay idle, if any update wants a further worker. */
	wanted += wanted > list_length(starved);
	for (wanted -= pool_count(SEAT_STARTING) + pool_count(SEAT_IDLE); wanted > 0; wanted--)
	{
		if (pool_grow())
			continue;
		foreach_ptr(Course, course, pool_count(SEAT_STARTING) == 0 ? starved : NIL)
			course_tell_of_wait(course);
		wake_in(self, SOON_MS * 5);
		break;
	}
	show_starved(wanted > 0 && pool_count(SEAT_STARTING) == 0 ? starved : NIL);
	desk_set_starving(starved != NIL && pool_is_empty());
}

static void
send_mail(Scheduler *self)
{
	int64 update_id;
	const char *failure = mail_advance(&update_id);

	if (failure != NULL)
	{
		task_begin_transaction();
		course_note_mail_failure(update_id, failure);
		task_commit();
	}
	if (mail_is_pending())
		wake_in(self, SOON_MS);
}

static bool
has_nothing_to_do(const Scheduler *self, TimestampTz now)
{
	return self->courses == NIL && !self->must_look && !mail_is_pending() &&
		   pool_count(SEAT_STARTING) + pool_count(SEAT_IDLE) == 0 &&
		   (self->due_at == 0 || self->due_at > TimestampTzPlusMilliseconds(now, STAY_MS));
}

/* Give up slots that another database needs.  True if that includes our own. */
static bool
make_room(Scheduler *self, TimestampTz now)
{
	if (!desk_is_crowded())
		return false;
	pool_shrink(0, SOON_MS);
	wake_in(self, SOON_MS * 2);
	return pool_is_empty() && !mail_is_pending() && !self->must_look &&
		   desk_try_yield(now, self->courses != NIL ? TimestampTzPlusMilliseconds(now, TICK_MS) :
													  self->due_at);
}

static void
go_round(Scheduler *self, TimestampTz now)
{
	News news;

	self->wake_at = DT_NOEND;
	if (now >= self->tick_at)
		tick(self, now);
	collect_jobs(self);

	/* A job's commit was announced before its end, so this has all that the collected ones changed.
	 */
	news = desk_take_news();
	self->has_definitions |= news.has_definitions;
	self->has_prepared |= news.has_prepared;
	if (self->must_look || self->has_definitions || (self->due_at != 0 && now >= self->due_at))
		look_at_catalog(self);
	mark_sources(self, &news);
	dispatch(self);
	send_mail(self);

	foreach_ptr(Course, course, self->courses)
	{
		if (course_is_over(course))
			wake_in(self, SOON_MS);
	}
	if (self->must_look)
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
	bool has_desk = desk_claim(DatumGetObjectId(database));

	activity_set_launch(DatumGetObjectId(database), false);
	if (!has_desk)
		return;
	task_connect(DatumGetObjectId(database));
	desk_note_connected();
	task_give_way_to_locks();
	for (;;)
	{
		MemoryContextSwitchTo(context);
		MemoryContextReset(context);
		go_round(&self, GetCurrentTimestamp());
		if (has_nothing_to_do(&self, GetCurrentTimestamp()) && desk_try_leave(self.due_at))
			return;
		if (make_room(&self, GetCurrentTimestamp()))
			return;
		pgstat_report_activity(STATE_IDLE, NULL);
		task_rest(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), self.wake_at));
	}
}
