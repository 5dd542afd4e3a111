/*
 * Running a streaming query on what is new.
 */
#ifndef DLT_READ_H
#define DLT_READ_H

#include "util/query.h"

#include "capture/cursor.h"
#include "source/changes.h"
#include "source/files/new_files.h"
#include "source/stream.h"

/* Takes the rows of one stream of files or of Kafka, or those of one table. */
typedef struct QueryInput QueryInput;

/* Sees each row that is put in a query input, and returns whether the query is to see it. */
typedef bool (*RowGate)(TupleTableSlot *row, void *arg);

/* Sees each row of CHANGES before the query is run, and returns whether the query is to see it. */
typedef struct ChangeFilter
{
	bool (*passes)(const Cursor *cursor, TupleTableSlot *row, ChangeKind kind, void *arg);
	void *arg;
} ChangeFilter;

extern bool streams_have_news(List *cursors);
extern bool stream_backlog_alters_rows(const Cursor *cursor);
extern bool stream_has_loss(const Cursor *cursor, List *streams);
extern void streams_read(const Query *query, List *cursors, NewFiles *new_files,
						 const ChangeFilter *filter, RowSink sink);
extern void streams_read_others(const Query *query, List *cursors, List *left_out,
								NewFiles *new_files, RowSink sink);
extern void streams_read_again(const Query *query, List *cursors, RowSink sink);

extern QueryInput *query_input_open(const Query *query, StreamMode mode, int number, RowSink sink);
extern QueryInput *query_input_open_table(const Query *query, List *cursors, Oid relid,
										  RowSink sink);
extern void query_input_set_gate(QueryInput *self, RowGate gate, void *arg);
extern void query_input_put_new_rows(QueryInput *self);
extern void query_input_put(QueryInput *self, TupleTableSlot *row, int64 bytes);
extern void query_input_close(QueryInput *self);

#endif
