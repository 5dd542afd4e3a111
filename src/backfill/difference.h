/*
 * Replacing some rows of a table by others, and writing only the difference.
 */
#ifndef DLT_BACKFILL_DIFFERENCE_H
#define DLT_BACKFILL_DIFFERENCE_H

#include "backfill/stage.h"

typedef struct Difference Difference;

typedef struct DifferenceCounts
{
	int64 gone;
	int64 come;
	int64 updated;
	int64
		missing; /* the rows that are gone, and whose identity no row has that is new or rejected */
} DifferenceCounts;

extern Difference *difference_begin(Stage *stage, List *identity);
extern void difference_put_stored(TupleTableSlot *row, void *difference);
extern void difference_put_new(Difference *self, TupleTableSlot *row);
extern void difference_put_rejected(Difference *self, TupleTableSlot *row);
extern DifferenceCounts difference_find(Difference *self);
extern void difference_write(Difference *self);
extern void difference_end(Difference *self);

#endif
