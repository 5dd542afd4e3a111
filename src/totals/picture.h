/*
 * Keeping a table of totals in step with its state.
 */
#ifndef DLT_TOTALS_PICTURE_H
#define DLT_TOTALS_PICTURE_H

#include "catalog/flow.h"
#include "totals/totals.h"
#include "write/writer.h"

typedef struct Picture Picture;

extern Picture *picture_begin(const Dataset *dataset, const Flow *flow, const Totals *totals,
							  Tally *tally);
extern void picture_put(Picture *self, TupleTableSlot *group, int64 weight);
extern void picture_end(Picture *self);

extern void picture_draw(Dataset *dataset, const Flow *flow, const Totals *totals, Tally *tally);
extern Query *picture_search(const Dataset *dataset, const Totals *totals, const Query *search);

#endif
