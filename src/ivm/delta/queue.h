/*
 * Weighted rows that wait for their turn.
 */
#ifndef DLT_QUEUE_H
#define DLT_QUEUE_H

#include "util/query.h"

/* Later than the turn of any row. */
#define NO_TURN PG_INT64_MAX

typedef struct RowQueue RowQueue;

extern RowQueue *row_queue_create(TupleDesc desc, int turn_column);
extern RowSink row_queue_sink(RowQueue *queue);
extern int64 row_queue_next_turn(const RowQueue *queue);
extern void row_queue_take(RowQueue *queue, int64 turn, RowSink sink);
extern void row_queue_free(RowQueue *queue);

#endif
