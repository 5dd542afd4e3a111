/*
 * Adding to a history the replayed rows whose keys have been deleted since.
 */
#ifndef DLT_SPLICE_H
#define DLT_SPLICE_H

#include "cdc/deletions.h"
#include "write/writer.h"

typedef struct Splicer Splicer;

extern Splicer *splicer_begin(const Dataset *dataset, Deletions *deletions);
extern void splicer_put(Splicer *self, TupleTableSlot *event, int64 position);
extern int64 splicer_end(Splicer *self, Tally *tally);

#endif
