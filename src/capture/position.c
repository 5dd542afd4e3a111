/*
 * Where a reader is in a log.
 *
 * Batches commit out of the order of their ids, so a position is the set of ids consumed, and a
 * backlog is what a snapshot sees outside that set.  This locks no writer and involves no
 * transaction ids or LSNs, so it holds across late commits, failover and restore.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "capture/position.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/relation.h"

/* Add ids that start no earlier than any in the set. */
static List *
ranges_append(List *ranges, int64 first, int64 last)
{
	IdRange *range = ranges == NIL ? NULL : llast(ranges);

	if (first > last)
		return ranges;
	if (range != NULL && first - 1 <= range->last)
	{
		range->last = Max(range->last, last);
		return ranges;
	}
	range = palloc(sizeof(IdRange));
	range->first = first;
	range->last = last;
	return lappend(ranges, range);
}

/* The ids from 1 to last that are not in the set. */
static List *
ranges_complement(List *ranges, int64 last)
{
	List *gaps = NIL;
	int64 next = 1;

	foreach_ptr(IdRange, range, ranges)
	{
		gaps = ranges_append(gaps, next, Min(range->first - 1, last));
		if (range->last >= last)
			return gaps;
		next = range->last + 1;
	}
	return ranges_append(gaps, next, last);
}

static int
compare_ranges(const ListCell *a, const ListCell *b)
{
	int64 a_first = ((IdRange *) lfirst(a))->first;
	int64 b_first = ((IdRange *) lfirst(b))->first;

	return (a_first > b_first) - (a_first < b_first);
}

static List *
ranges_union(List *a, List *b)
{
	List *all = list_concat_copy(a, b);
	List *merged = NIL;

	list_sort(all, compare_ranges);
	foreach_ptr(IdRange, range, all)
		merged = ranges_append(merged, range->first, range->last);
	return merged;
}

static List *
unconsumed(const Reader *reader)
{
	return ranges_complement(reader->consumed, PG_INT64_MAX);
}

static void
summarize_part(const Log *log, List *ranges, Snapshot snapshot, int64 most_bytes, Backlog *backlog)
{
	LogScan *scan = log_scan_begin(log, ranges, snapshot);
	const Batch *batch;

	*backlog = (Backlog){.first_with_rows = PG_INT64_MAX};
	while (backlog->bytes < most_bytes && (batch = log_scan_next(scan)) != NULL)
	{
		const ChangeCounts *counts = &batch->counts;

		if (backlog->ids == NIL || batch->changed_at < backlog->oldest)
			backlog->oldest = batch->changed_at;
		backlog->ids = ranges_append(backlog->ids, batch->id, batch->id);
		if (batch->marks == 0)
			backlog->first_with_rows = Min(backlog->first_with_rows, batch->id);
		backlog->counts.inserts += counts->inserts;
		backlog->counts.updates += counts->updates;
		backlog->counts.deletes += counts->deletes;
		backlog->counts.purges += counts->purges;
		backlog->bytes += batch->bytes;
		backlog->marks |= batch->marks;
		backlog->lacks_new_rows |= counts->inserts > 0 && batch->needs == 0;
		backlog->lacks_old_rows |= counts->updates + counts->deletes + counts->purges > 0 &&
								   (batch->needs & (NEED_DELTAS | NEED_CHANGES)) == 0;
	}
	log_scan_end(scan);
}

static void
summarize(const Log *log, List *ranges, Snapshot snapshot, Backlog *backlog)
{
	summarize_part(log, ranges, snapshot, PG_INT64_MAX, backlog);
}

/* Keep only its first batches, up to about so many bytes. */
void
backlog_shorten(const Log *log, Snapshot snapshot, int64 most_bytes, Backlog *backlog)
{
	summarize_part(log, backlog->ids, snapshot, most_bytes, backlog);
}

void
backlog_read(const Log *log, const Reader *reader, Snapshot snapshot, Backlog *backlog)
{
	summarize(log, unconsumed(reader), snapshot, backlog);
}

int64
backlog_rows(const Backlog *backlog)
{
	const ChangeCounts *counts = &backlog->counts;

	return counts->inserts + counts->updates + counts->deletes + counts->purges;
}

/*
 * Aborted batches leave gaps that every refresh would have to search.  A gap lies below a
 * consumed id, so its ids have all been taken.  If nobody is between taking an id and making
 * its batch findable, then an id that even a dirty snapshot cannot find is dead for good.
 */
static void
close_dead_gaps(const Log *log, Reader *reader)
{
	int64 last = ((IdRange *) llast(reader->consumed))->last;
	List *gaps = ranges_complement(reader->consumed, last);
	SnapshotData dirty;
	Backlog alive;

	if (gaps == NIL || log_has_appender(log))
		return;
	InitDirtySnapshot(dirty);
	summarize(log, gaps, &dirty, &alive);
	reader->consumed = ranges_complement(alive.ids, last);
}

/*
 * Count the backlog as consumed.  The caller holds the dataset's lock, and saves the reader in
 * the transaction that wrote the rows, so that a crash keeps both or neither.
 */
void
position_advance(const Log *log, Reader *reader, const Backlog *backlog)
{
	if (backlog->ids == NIL)
		return;
	reader->consumed = ranges_union(reader->consumed, backlog->ids);
	close_dead_gaps(log, reader);
}

/* The same for all that was ever logged.  The caller has flushed, and locked writers out. */
void
position_skip_to_end(const Log *log, Reader *reader)
{
	reader->consumed = ranges_complement(NIL, log_last_id(log));
}

/*
 * TRUNCATE and its kind show through any snapshot.  So once a table has been read and its
 * reader advanced, make sure that no mark has been committed that the snapshot did not see.
 */
void
position_check_snapshot(const Log *log, const Reader *reader, Oid relid)
{
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	Backlog unseen;

	backlog_read(log, reader, latest, &unseen);
	UnregisterSnapshot(latest);
	if (unseen.marks != 0)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access to table %s", relation_name(relid)),
				errdetail("It was truncated or altered after this transaction took its snapshot."),
				errhint("Run the transaction again."));
}

/* Is the newest batch that the reader has consumed still in the log? */
bool
position_last_batch_is_left(const Log *log, const Reader *reader)
{
	int64 last = reader->consumed == NIL ? 0 : ((IdRange *) llast(reader->consumed))->last;
	Backlog left;

	summarize(log, ranges_append(NIL, last, last), GetActiveSnapshot(), &left);
	return left.ids != NIL;
}

/*
 * Delete the batches that every reader has consumed.  Positions only grow, and a new reader
 * starts past all that was logged before it, so this needs no lock.
 */
void
position_clean_log(const Log *log)
{
	Snapshot snapshot = snapshot_register_current();
	List *wanted = NIL;

	foreach_ptr(Reader, reader, reader_list_of_source(log->source_id))
		wanted = ranges_union(wanted, unconsumed(reader));
	log_delete(log, ranges_complement(wanted, PG_INT64_MAX), snapshot);
	UnregisterSnapshot(snapshot);
}
