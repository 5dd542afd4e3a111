/*
 * Turning rows that came and went into changes of entries.
 */
#ifndef DLT_DEMUX_POSTING_H
#define DLT_DEMUX_POSTING_H

#include "demux/table.h"
#include "write/writer.h"

typedef struct Posting Posting;

extern Posting *posting_begin(const Dataset *dataset, Tally *tally);
extern void posting_put(Posting *self, TupleTableSlot *row, int weight);
extern void posting_end(Posting *self);

#endif
