/*
 * Finding the range of a table from those of its parents.
 */
#ifndef DLT_BACKFILL_DESCENT_H
#define DLT_BACKFILL_DESCENT_H

#include "backfill/stage.h"
#include "source/trace.h"

extern void descent_find_range(Stage *stage);
extern List *descent_copies(const Stage *stage, const FlowPlan *plan, const Trace *trace,
							const Bitmapset *columns);

#endif
