/*
 * Adding rows to totals.
 */
#ifndef DLT_TOTALS_ADDER_H
#define DLT_TOTALS_ADDER_H

#include "catalog/flow.h"
#include "totals/totals.h"
#include "write/writer.h"

typedef struct Adder Adder;

extern Adder *adder_begin(const Dataset *dataset, const Flow *flow, const Totals *totals,
						  Tally *tally);
extern Adder *adder_begin_filling(const Dataset *dataset, const Flow *flow, const Totals *totals);
extern void adder_put(Adder *self, TupleTableSlot *row, int64 weight);
extern RowSink adder_sink(Adder *self, int64 weight);
extern bool adder_end(Adder *self);

#endif
