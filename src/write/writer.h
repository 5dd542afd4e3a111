/*
 * Writing rows to a table.
 */
#ifndef DLT_WRITER_H
#define DLT_WRITER_H

#include "executor/tuptable.h"
#include "nodes/pg_list.h"

#include "util/query.h"
#include "write/target.h"

/* How a dataset was refreshed. */
typedef enum Method
{
	METHOD_NONE, /* there was nothing to do */
	METHOD_SKIPPED,
	METHOD_APPEND,
	METHOD_APPLY_CHANGES,
	METHOD_INCREMENTAL,
	METHOD_PARTIAL,
	METHOD_FULL
} Method;

/* What a refresh did to one dataset. */
typedef struct Tally
{
	Method method;
	const char *reason;
	int64 rows_in;
	int64 inserted;
	int64 updated;
	int64 deleted;
	int64 dropped;
	int64 late;					 /* events older than what their key already had */
	int64 tied;					 /* events that replaced a different one with the same sequence */
	bool has_more;				 /* it took only a part of the backlog */
	bool has_failed_expectation; /* the error that is being raised is of expect_or_fail */
} Tally;

typedef struct Writer Writer;

extern Writer *writer_open(Oid relid, List *columns, Tally *tally);
extern Writer *writer_open_target(const Target *target, Tally *tally);
extern Writer *writer_open_partition(Writer *parent, Oid relid, CmdType command);
extern void writer_skip_indexes(Writer *writer);
extern void writer_insert(Writer *writer, TupleTableSlot *row);
extern void writer_flush(Writer *writer);
extern bool writer_may_alter_rows(const Writer *writer);
extern RowSink writer_sink(Writer *writer);
extern void writer_update(Writer *writer, ItemPointer tid, TupleTableSlot *row);
extern void writer_delete(Writer *writer, ItemPointer tid);
extern void writer_purge(Writer *writer, ItemPointer tid, bool log_row);
extern void writer_forget_waiting(Writer *writer);
extern void writer_close(Writer *writer);

extern void table_delete_all(Oid relid, bool log_rows, Tally *tally);

#endif
