/*
 * Keeping a log within dlt.max_log_size.
 *
 * Behind an idle dataset only the source's writers run, and they must not be held up.  So now
 * and then a writer looks at the log's size, and leaves the rest to a background task.  A view
 * that is too far behind gives up its backlog and is rebuilt.  A stream's backlog cannot be had
 * again, and a sink's tells which keys it may have sent, so those are only reported.  But a
 * stream in a developer's copy gives up its backlog too, and then needs a full refresh.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/limit.h"
#include "capture/position.h"
#include "catalog/copies.h"
#include "catalog/dataset.h"
#include "catalog/event.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/settings.h"
#include "util/task.h"

#define CHECKS_PER_LIMIT 16
#define MIN_BYTES_BETWEEN_CHECKS (64 * 1024)
#define REPORT_INTERVAL USECS_PER_HOUR

PGDLLEXPORT void dlt_limit_log(const char *argument);

static int64
limit_bytes(void)
{
	return (int64) dlt_max_log_size * 1024;
}

/*
 * Should the writer of this batch check the log's size?  Batches are sampled in proportion to their
 * size, so writers share no state.
 */
bool
limit_is_due(const Batch *batch)
{
	int64 interval = Max(limit_bytes() / CHECKS_PER_LIMIT, MIN_BYTES_BETWEEN_CHECKS);

	return dlt_max_log_size >= 0 && batch->id % Max(1, interval / batch->bytes) == 0;
}

/* Start the task if the log is too large.  If no worker is free, a later writer tries again. */
void
limit_check(int32 source_id)
{
	Log log;

	if (log_find(source_id, &log) && log_size(&log) > limit_bytes())
		(void) task_start("dlt log limiter", "dlt_limit_log", psprintf("%d", source_id));
}

/* If a reader's backlog is over the limit, drop it for a view or a copy, and otherwise report it.
 */
static void
limit_reader(const Source *source, const Log *log, Reader *reader)
{
	Dataset *dataset = dataset_by_id(reader->dataset_id);
	bool is_view =
		(reader->needs & NEED_WHOLE_ROWS) == 0 && dataset && dataset->kind != DATASET_SINK;
	bool can_drop = is_view || (dataset && dataset->kind != DATASET_SINK &&
								copy_gives_way(dataset->relid, source->relid));
	Backlog backlog;
	char *message;

	if (dataset == NULL ||
		(!can_drop &&
		 event_was_added_since(dataset, "backlog", GetCurrentTimestamp() - REPORT_INTERVAL)))
		return;
	backlog_read(log, reader, GetActiveSnapshot(), &backlog);
	if (backlog.bytes <= limit_bytes())
		return;
	message = psprintf("the changes of %s that were waiting passed dlt.max_log_size",
					   relation_name(source->relid));
	if (!can_drop)
	{
		event_add(NULL, dataset, "warning", "backlog", message, NULL);
		return;
	}

	/* Leave a view that is being refreshed, and look again in case it just has been. */
	dataset = dataset_try_lock(dataset);
	if (dataset == NULL)
		return;
	reader = reader_get(reader->flow_id, source->id);
	if (reader == NULL)
		return;
	backlog_read(log, reader, GetActiveSnapshot(), &backlog);
	if (backlog.bytes <= limit_bytes())
		return;
	(void) position_advance(log, reader, &backlog);
	if (is_view)
		dataset->rebuild_reason = message;
	else if (reader->started)
		reader->needs |= NEED_FULL_REFRESH;
	reader_save(reader);
	CacheInvalidateRelcacheByRelid(log->table);
	dataset_save(dataset);
	event_add(NULL, dataset, "warning", "backlog dropped", message, NULL);
}

/* The background task.  Its argument is the source's id. */
void
dlt_limit_log(const char *argument)
{
	Source *source = source_by_id(pg_strtoint32(argument));
	Log log;

	/* Give way to DDL on the source, and to another task on the same log. */
	if (source == NULL || !ConditionalLockRelationOid(source->relid, AccessShareLock) ||
		!log_find(source->id, &log) ||
		!ConditionalLockDatabaseObject(RelationRelationId, log.table, 0, ExclusiveLock))
		return;
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
		limit_reader(source, &log, reader);
	position_clean_log(&log);
}
