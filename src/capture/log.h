/*
 * A source's change log.
 */
#ifndef DLT_LOG_H
#define DLT_LOG_H

#include "access/genam.h"
#include "datatype/timestamp.h"
#include "executor/tuptable.h"

#include "catalog/source.h"

/* What each row of a batch is.  These and the marks are stored, and never change. */
#define OP_INSERT 'I'
#define OP_DELETE 'D'
#define OP_PURGE 'P'
#define OP_UPDATE_OLD 'O' /* always followed by its OP_UPDATE_NEW */
#define OP_UPDATE_NEW 'N'

/* Added to an op, which becomes a small letter, if the row is in a partition or a child. */
#define OP_OF_CHILD 0x20

/*
 * A "mark" records something that happened to a table other than row by row.  None of these things
 * is MVCC-safe: older snapshots see them too.
 */
#define MARK_MOVED 0x01		/* rows were moved, but the log has every change */
#define MARK_REWRITTEN 0x02 /* rows may have new values, by DDL */
#define MARK_TRUNCATED 0x04
#define MARK_REMOVED 0x08	/* a partition or child took its rows away */
#define MARK_RESET 0x10		/* a dataset was emptied by its redefinition */
#define MARK_LOST 0x20		/* changes may have been missed */
#define MARK_REPLACED 0x100 /* another table has taken its place, and its log */

/*
 * In the needs of a reader that was given to a stream which had lost its own.  The stream's table
 * still has its rows, so only a full refresh may use the reader.  Stored.
 */
#define NEED_FULL_REFRESH 0x4000

/*
 * In the needs of a batch whose updates and deletes serve only views.  They have nulls in the
 * columns that no view reads, and an update also in those of the views that it does not affect.
 * Stored.
 */
#define NEED_ONLY_AFFECTED 0x8000

typedef struct Log
{
	int32 source_id;
	Oid table;
	Oid sequence;
	Oid row_type;
	Oid row_relation; /* the row type's entry in pg_class */
} Log;

typedef struct ChangeCounts
{
	int64 inserts;
	int64 updates;
	int64 deletes;
	int64 purges;
} ChangeCounts;

typedef struct Batch
{
	int64 id;
	int64 first_id; /* the id of the same transaction's first batch */
	TimestampTz changed_at;
	int marks;
	int needs; /* the NEED_ flags for which its rows were logged */
	ChangeCounts counts;
	int32 bytes;
	Datum ops;		/* text: a character per row; 0 if there are no rows */
	Datum rows;		/* an array of the log's row type */
	Datum commands; /* int4[]: a command id per row; 0 unless NEED_CHANGES */
} Batch;

typedef struct LogScan
{
	Relation table;
	Relation index;
	IndexScanDesc scan;
	TupleTableSlot *slot;
	List *ranges;
	int next_range;
	bool in_range;
	Batch batch; /* valid until the next is fetched */
} LogScan;

extern bool log_find(int32 source_id, Log *log);
extern void log_create(int32 source_id, const char *attributes);
extern void log_drop(int32 source_id);

extern bool log_append(const Log *log, Batch *batch);
extern int64 log_last_id(const Log *log);
extern bool log_has_appender(const Log *log);
extern int64 log_size(const Log *log);

extern LogScan *log_scan_begin(const Log *log, List *ranges, Snapshot snapshot);
extern const Batch *log_scan_next(LogScan *scan);
extern void log_replace_rows(LogScan *scan, Datum rows);
extern void log_scan_end(LogScan *scan);
extern bool log_delete(const Log *log, List *ranges, Snapshot snapshot, bool *is_complete);

#endif
