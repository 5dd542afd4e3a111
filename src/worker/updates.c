/*
 * Which updates are to run, by what the catalog says.
 *
 * A pipeline runs one update at a time.  A schedule that falls due meanwhile, or while the server
 * is down, stays due until the pipeline is free: however many times were missed, one run makes up
 * for them.  We never wait for a pipeline's lock, since that would hold up all the others.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/pipeline.h"
#include "util/compat.h"
#include "util/names.h"
#include "worker/announce.h"
#include "worker/schedule.h"
#include "worker/updates.h"

static bool
has_update(List *updates, const char *pipeline)
{
	foreach_ptr(Update, update, updates)
	{
		if (strcmp(update->pipeline, pipeline) == 0)
			return true;
	}
	return false;
}

static bool
try_lock(UpdateQueue *queue, const char *pipeline)
{
	bool is_locked = pipeline_try_lock(pipeline);

	queue->is_held_up |= !is_locked;
	return is_locked;
}

static void
follow_schedule(UpdateQueue *queue, const char *name, TimestampTz now)
{
	Pipeline *pipeline = pipeline_get(name);
	Update *update;

	if (pipeline->next_run_at != 0 && pipeline->next_run_at <= now)
	{
		update = update_begin(NULL, false);
		update->started_at = 0;
		update->role = pipeline->owner;
		update->pipeline = pipeline->name;
		update_save(update);
		queue->active = lappend(queue->active, update);
		pipeline->next_run_at =
			schedule_next(pipeline->schedule, pipeline->time_zone, pipeline->next_run_at, now);
		pipeline_save(pipeline);
	}
}

static void
follow_schedules(UpdateQueue *queue)
{
	TimestampTz now = GetCurrentTimestamp();

	foreach_ptr(Pipeline, pipeline, pipeline_all())
	{
		/* The end of an update has us look again. */
		if (pipeline->next_run_at == 0 || has_update(queue->active, pipeline->name))
			continue;
		if (pipeline->next_run_at > now)
			queue->due_at = queue->due_at == 0 ? pipeline->next_run_at :
												 Min(queue->due_at, pipeline->next_run_at);
		else if (try_lock(queue, pipeline->name))
			follow_schedule(queue, pipeline->name, now);
	}
}

/* It may have been stopped, and even have expired, before its pipeline was locked. */
static bool
is_still_queued(const Update *update)
{
	const Update *stored = update_get(update->id, NULL);

	return stored != NULL && stored->state == UPDATE_QUEUED;
}

/* Queue what is due, and set running what is next in line.  Call in a transaction. */
UpdateQueue
updates_advance(void)
{
	UpdateQueue queue = {update_list_active()};
	List *taken = NIL; /* the pipelines that have an update ahead */

	follow_schedules(&queue);
	foreach_ptr(Update, update, queue.active)
	{
		bool is_next = update->state == UPDATE_QUEUED && !strings_contain(taken, update->pipeline);

		taken = strings_add(taken, update->pipeline);
		if (!is_next || !try_lock(&queue, update->pipeline) || !is_still_queued(update))
			continue;
		update->state = UPDATE_RUNNING;
		update->started_at = GetCurrentTimestamp();
		update_save(update);
		announce_state(update);
	}
	return queue;
}
