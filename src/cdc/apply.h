/*
 * Taking in a flow's change events.
 */
#ifndef DLT_APPLY_H
#define DLT_APPLY_H

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "write/checker.h"

typedef struct Applier Applier;

extern Applier *applier_begin(const Dataset *dataset, const Flow *flow, TupleDesc source,
							  Checker *checker, Tally *tally);
extern bool applier_put(Applier *self, TupleTableSlot *row);
extern void applier_end(Applier *self);

#endif
