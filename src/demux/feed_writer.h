/*
 * Turning rows that came and went into changes of entries.
 */
#ifndef DLT_DEMUX_FEED_WRITER_H
#define DLT_DEMUX_FEED_WRITER_H

#include "demux/table.h"
#include "write/writer.h"

typedef struct FeedWriter FeedWriter;

extern FeedWriter *feed_writer_begin(const Dataset *dataset, Tally *tally);
extern void feed_writer_put(FeedWriter *self, TupleTableSlot *row, int weight);
extern void feed_writer_end(FeedWriter *self);

#endif
