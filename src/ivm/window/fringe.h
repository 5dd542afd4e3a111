/*
 * Telling how the rows on one side of a change stand to it.
 */
#ifndef DLT_WINDOW_FRINGE_H
#define DLT_WINDOW_FRINGE_H

#include "access/sdir.h"

#include "ivm/window/ordering.h"

/* Going away from a change, rows come in this order. */
typedef enum Standing
{
	STANDING_AFFECTED, /* its values are to be computed again */
	STANDING_CONTEXT,  /* it is needed to compute those of others */
	STANDING_OUTSIDE
} Standing;

typedef struct Fringe Fringe;

extern Fringe *fringe_create(const Ordering *ordering, ScanDirection direction);
extern void fringe_start(Fringe *self, TupleTableSlot *change, int64 spare_rows);
extern void fringe_spare(Fringe *self, int64 rows);
extern Standing fringe_next(Fringe *self, TupleTableSlot *row);

#endif
