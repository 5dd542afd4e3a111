/*
 * Where a reader is in a log.
 */
#ifndef DLT_POSITION_H
#define DLT_POSITION_H

#include "capture/log.h"

/* The batches that a reader has yet to consume, as one snapshot sees them. */
typedef struct Backlog
{
	List *ids;			   /* of IdRange */
	int64 first_with_rows; /* the first that is not just a mark; the largest id if none */
	ChangeCounts counts;
	int64 bytes;
	int marks;
	bool lacks_new_rows;  /* some inserts were only counted */
	bool lacks_old_rows;  /* some updates or deletes were only counted */
	bool has_narrow_rows; /* some were logged only as far as views need them */
	TimestampTz oldest;
	List *committed;	 /* of IdRange: the reader's uncommitted spans that the snapshot sees */
	List *committed_ids; /* and the batches in them, which it has yet to read */
} Backlog;

extern void backlog_read(const Log *log, const Reader *reader, Snapshot snapshot, Backlog *backlog);
extern void backlog_shorten(const Log *log, Snapshot snapshot, int64 most_bytes, Backlog *backlog);
extern void backlog_cut_at_swap(const Log *log, Snapshot snapshot, Backlog *backlog);
extern int64 backlog_rows(const Backlog *backlog);

extern bool position_advance(const Log *log, Reader *reader, const Backlog *backlog);
extern void position_skip_to_end(const Log *log, Reader *reader);
extern void position_skip_swaps(const Log *log, Reader *reader, Snapshot snapshot);
extern void position_check_snapshot(const Log *log, const Reader *reader, Oid relid);
extern bool position_last_batch_is_left(const Log *log, const Reader *reader);
extern bool position_clean_behind(const Log *log, Reader *own);
extern void position_clean_log(const Log *log);

#endif
