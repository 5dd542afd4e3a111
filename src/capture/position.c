/*
 * Where a reader is in a log.
 *
 * Batches commit out of the order of their ids, so a position is the set of ids consumed, and a
 * backlog is what a snapshot sees outside that set.  This locks no writer and involves no
 * transaction ids or LSNs, so it holds across late commits, failover and restore.
 *
 * An open bulk load, with other commits between its batches, would leave a gap for each of them.
 * So the batches of an open transaction join the set at once, and the reader notes their span as
 * uncommitted.  They all become visible together, so each refresh need only look for the first.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "capture/position.h"
#include "util/compat.h"
#include "util/relation.h"

/* With nothing to read, a position is saved only if that spares refreshes so many batches. */
#define BATCHES_WORTH_SAVING 16

/*
 * Add the ids from first to last to a set.  A set is a list of disjoint IdRanges in ascending
 * order, and the new ids must start no earlier than its last range.
 */
static List *
ranges_append(List *ranges, int64 first, int64 last)
{
	IdRange *range = ranges == NIL ? NULL : llast(ranges);

	if (first > last)
		return ranges;
	Assert(range == NULL || first >= range->first);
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

/* Return the union as a new set.  The ranges of either list may overlap, and be in any order. */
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
ranges_subtract(List *a, List *b)
{
	return ranges_complement(ranges_union(ranges_complement(a, PG_INT64_MAX), b), PG_INT64_MAX);
}

static bool
batch_exists(const Log *log, int64 id, Snapshot snapshot)
{
	LogScan *scan = log_scan_begin(log, ranges_append(NIL, id, id), snapshot);
	bool exists = log_scan_next(scan) != NULL;

	log_scan_end(scan);
	return exists;
}

/* Return the ids in a span that belong to its own transaction; others may lie between them. */
static List *
batches_of_span(const Log *log, IdRange *span, Snapshot snapshot)
{
	LogScan *scan = log_scan_begin(log, list_make1(span), snapshot);
	const Batch *batch;
	List *ids = NIL;

	while ((batch = log_scan_next(scan)) != NULL)
	{
		if (batch->first_id == span->first)
			ids = ranges_append(ids, batch->id, batch->id);
	}
	log_scan_end(scan);
	return ids;
}

/* Return the highest id that the reader has consumed, or 0. */
static int64
last_consumed(const Reader *reader)
{
	return reader->consumed == NIL ? 0 : ((IdRange *) llast(reader->consumed))->last;
}

static List *
unconsumed(const Reader *reader)
{
	return ranges_complement(reader->consumed, PG_INT64_MAX);
}

/* Fill in a backlog from the visible batches in the ranges, stopping once it has most_bytes. */
static void
summarize(const Log *log, List *ranges, Snapshot snapshot, int64 most_bytes, Backlog *backlog)
{
	LogScan *scan = log_scan_begin(log, ranges, snapshot);
	const Batch *batch;

	*backlog = (Backlog){.first_with_rows = PG_INT64_MAX,
						 .committed = backlog->committed,
						 .committed_ids = backlog->committed_ids};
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
		backlog->has_narrow_rows |=
			counts->updates + counts->deletes > 0 && (batch->needs & NEED_ONLY_AFFECTED) != 0;
	}
	log_scan_end(scan);
}

/* Cut a backlog down to its first batches, up to about most_bytes. */
void
backlog_shorten(const Log *log, Snapshot snapshot, int64 most_bytes, Backlog *backlog)
{
	summarize(log, backlog->ids, snapshot, most_bytes, backlog);
}

/* Cut a backlog down to what was logged before its table was first replaced. */
void
backlog_cut_at_swap(const Log *log, Snapshot snapshot, Backlog *backlog)
{
	LogScan *scan = log_scan_begin(log, backlog->ids, snapshot);
	const Batch *batch;
	List *before = NIL;

	/* Writers were locked out for the mark, so all that came before it have lower ids. */
	while ((batch = log_scan_next(scan)) != NULL && (batch->marks & MARK_REPLACED) == 0)
		before = ranges_append(before, batch->id, batch->id);
	log_scan_end(scan);
	summarize(log, before, snapshot, PG_INT64_MAX, backlog);
}

/* Find the batches that the snapshot sees and the reader has yet to consume. */
void
backlog_read(const Log *log, const Reader *reader, Snapshot snapshot, Backlog *backlog)
{
	backlog->committed = backlog->committed_ids = NIL;

	/* The consumed set includes open transactions' batches.  See which have since committed. */
	foreach_ptr(IdRange, span, reader->uncommitted)
	{
		if (!batch_exists(log, span->first, snapshot))
			continue;
		backlog->committed = lappend(backlog->committed, span);
		backlog->committed_ids =
			list_concat(backlog->committed_ids, batches_of_span(log, span, snapshot));
	}
	summarize(log, ranges_union(unconsumed(reader), backlog->committed_ids), snapshot, PG_INT64_MAX,
			  backlog);
	if (reader->needs & NEED_CHANGES)
		backlog->lacks_old_rows |= backlog->has_narrow_rows;
}

int64
backlog_rows(const Backlog *backlog)
{
	const ChangeCounts *counts = &backlog->counts;

	return counts->inserts + counts->updates + counts->deletes + counts->purges;
}

/* Extend the span of an open transaction to include this batch, or begin one. */
static List *
extend_span(List *spans, const Batch *batch)
{
	IdRange *created;

	foreach_ptr(IdRange, span, spans)
	{
		if (span->first != batch->first_id)
			continue;
		span->last = Max(span->last, batch->id);
		return spans;
	}
	created = palloc(sizeof(IdRange));
	*created = (IdRange){batch->first_id, batch->id};
	return lappend(spans, created);
}

/*
 * Add aborted and uncommitted batches to the consumed set, so that later refreshes need not search
 * for them.  Returns how many uncommitted ones it has found.
 *
 * A gap lies below a consumed id, so its ids have all been taken.  If nobody is between taking an
 * id and making its batch findable, then an id that even a dirty snapshot cannot find is dead for
 * good.  That is why log_has_appender() must be asked before the scan.
 */
static int64
close_gaps(const Log *log, Reader *reader)
{
	int64 last = last_consumed(reader);
	List *gaps = ranges_complement(reader->consumed, last);
	List *closed = gaps != NIL && !log_has_appender(log) ? gaps : NIL;
	List *committed = NIL;
	List *open = NIL;
	List *spans = NIL;
	int64 open_count = 0;
	SnapshotData dirty;
	const Batch *batch;
	LogScan *scan;

	InitDirtySnapshot(dirty);

	/* Forget the spans of transactions that have aborted. */
	foreach_ptr(IdRange, span, reader->uncommitted)
	{
		if (batch_exists(log, span->first, &dirty))
			spans = lappend(spans, span);
	}
	scan = log_scan_begin(log, unconsumed(reader), &dirty);
	while ((batch = log_scan_next(scan)) != NULL)
	{
		/* The snapshot tells of a writer that is in progress, unless that is this transaction. */
		if (!TransactionIdIsValid(dirty.xmin))
		{
			committed = ranges_append(committed, batch->id, batch->id);
			continue;
		}
		open = ranges_append(open, batch->id, batch->id);
		spans = extend_span(spans, batch);
		open_count++;
	}
	log_scan_end(scan);
	reader->uncommitted = spans;
	reader->consumed =
		ranges_union(reader->consumed, ranges_union(open, ranges_subtract(closed, committed)));
	return open_count;
}

/*
 * Count the backlog as consumed, and return whether the position is now worth saving.  The caller
 * holds the dataset's lock, and saves the reader in the transaction that wrote the rows, so that a
 * crash keeps both or neither.
 */
bool
position_advance(const Log *log, Reader *reader, const Backlog *backlog)
{
	/* A backlog that was shortened leaves gaps for the rest of a transaction that has committed. */
	reader->uncommitted = list_difference_ptr(reader->uncommitted, backlog->committed);
	reader->consumed =
		ranges_union(ranges_subtract(reader->consumed, backlog->committed_ids), backlog->ids);
	return close_gaps(log, reader) >= BATCHES_WORTH_SAVING || backlog->ids != NIL;
}

/* Count all that was ever logged as consumed.  The caller has flushed, and locked writers out. */
void
position_skip_to_end(const Log *log, Reader *reader)
{
	reader->consumed = ranges_complement(NIL, log_last_id(log));
}

/* Count each MARK_REPLACED as consumed, and nothing else. */
void
position_skip_swaps(const Log *log, Reader *reader, Snapshot snapshot)
{
	LogScan *scan = log_scan_begin(log, unconsumed(reader), snapshot);
	const Batch *batch;
	List *marks = NIL;

	while ((batch = log_scan_next(scan)) != NULL)
	{
		if (batch->marks & MARK_REPLACED)
			marks = ranges_append(marks, batch->id, batch->id);
	}
	log_scan_end(scan);
	reader->consumed = ranges_union(reader->consumed, marks);
}

/*
 * Raise a serialization error if a mark has committed that the refresh's snapshot did not see.
 * TRUNCATE and its kind show through any snapshot, so the table may not have looked as it should.
 * Call once the table has been read and its reader advanced.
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
	return batch_exists(log, last_consumed(reader), GetActiveSnapshot());
}

/*
 * Return the ids that all these readers have consumed, except those that any of them knows to be
 * deleted, which go to *gone.  Unless it is NULL, own takes the place of its catalog row.
 */
static List *
finished_ids(List *readers, const Reader *own, List **gone)
{
	List *wanted = NIL;

	*gone = NIL;
	foreach_ptr(Reader, stored, readers)
	{
		const Reader *reader = own != NULL && own->flow_id == stored->flow_id ? own : stored;

		wanted = ranges_union(wanted, list_concat(unconsumed(reader), reader->uncommitted));
		*gone = ranges_union(*gone, reader->cleaned);
	}
	return ranges_complement(ranges_union(wanted, *gone), PG_INT64_MAX);
}

/*
 * Delete the batches that every reader has consumed.  Positions only grow, and a new reader starts
 * past all that was logged before it, so this needs no lock.  Returns whether it deleted any.
 *
 * An old snapshot keeps deleted batches in the index, so the search leaves out the ids that any
 * reader knows to be gone.  Unless it is NULL, own is a reader that is newer than its catalog row,
 * and the caller must save it if batches were deleted.
 */
bool
position_clean_behind(const Log *log, Reader *own)
{
	List *gone;
	List *finished;
	Snapshot latest;
	bool has_deleted;
	bool is_complete;

	/* The newest reader tends to be refreshed last, so asking it alone usually ends the search. */
	if (finished_ids(reader_newest_of_source(log->source_id), own, &gone) == NIL)
		return false;
	finished = finished_ids(reader_list_of_source(log->source_id), own, &gone);
	if (finished == NIL)
		return false;

	CommandCounterIncrement();
	latest = RegisterSnapshot(GetLatestSnapshot());
	has_deleted = log_delete(log, finished, latest, &is_complete);
	UnregisterSnapshot(latest);
	if (own != NULL && is_complete)
		own->cleaned = ranges_union(gone, finished);
	return has_deleted;
}

void
position_clean_log(const Log *log)
{
	(void) position_clean_behind(log, NULL);
}
