/*
 * Running a streaming query on what is new.
 */
#ifndef DLT_READ_H
#define DLT_READ_H

#include "util/query.h"

#include "capture/cursor.h"
#include "source/files/arrivals.h"

extern bool streams_have_news(List *cursors);
extern bool stream_has_loss(const Cursor *cursor, List *streams);
extern void streams_read(const Query *query, List *cursors, Arrivals *arrivals, RowSink sink);
extern void streams_read_file_row(const Query *query, int stream, TupleTableSlot *row,
								  RowSink sink);
extern Query *streams_show_change_type(const Query *query, int *column);

#endif
