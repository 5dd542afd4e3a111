/*
 * Running a streaming query on what is new.
 */
#ifndef DLT_READ_H
#define DLT_READ_H

#include "util/query.h"

#include "capture/cursor.h"
#include "source/changes.h"
#include "source/files/arrivals.h"
#include "source/stream.h"

/* Takes the rows of one stream of files or of Kafka, or those of one table. */
typedef struct Funnel Funnel;

/* Sees each row that is put in a funnel, and returns whether the query is to see it. */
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
extern void streams_read(const Query *query, List *cursors, Arrivals *arrivals,
						 const ChangeFilter *filter, RowSink sink);
extern void streams_read_others(const Query *query, List *cursors, List *left_out,
								Arrivals *arrivals, RowSink sink);
extern void streams_read_again(const Query *query, List *cursors, RowSink sink);

extern Funnel *funnel_open(const Query *query, StreamMode mode, int number, RowSink sink);
extern Funnel *funnel_open_table(const Query *query, List *cursors, Oid relid, RowSink sink);
extern void funnel_set_gate(Funnel *self, RowGate gate, void *arg);
extern void funnel_put_new_rows(Funnel *self);
extern void funnel_put(Funnel *self, TupleTableSlot *row, int64 bytes);
extern void funnel_close(Funnel *self);

#endif
