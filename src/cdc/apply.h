/*
 * Turning a flow's rows into events, and applying them as one batch.
 */
#ifndef DLT_APPLY_H
#define DLT_APPLY_H

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "cdc/mirror.h"
#include "write/checker.h"

typedef struct Applier Applier;

extern Applier *applier_begin(const Dataset *dataset, const Flow *flow, TupleDesc source,
							  Checker *checker, Tally *tally);
extern void applier_continue(Applier *self, const Applier *earlier);
extern TupleTableSlot *applier_event_of(Applier *self, TupleTableSlot *row);
extern bool applier_put(Applier *self, TupleTableSlot *row);
extern void applier_end(Applier *self);

extern void applier_begin_mirror(Applier *self, const MirrorRules *rules, MirrorPass pass,
								 Tuplestorestate *doubts);
extern void applier_continue_mirror(Applier *self, const Applier *earlier);
extern Mirror *applier_mirror(const Applier *self);
extern TupleTableSlot *applier_key_of(Applier *self, TupleTableSlot *row, bool has_sequence);
extern TupleTableSlot *applier_unselected_of(Applier *self, TupleTableSlot *row);
extern bool applier_is_truncate(Applier *self, TupleTableSlot *row);
extern bool applier_is_delete(Applier *self, TupleTableSlot *row);
extern bool applier_put_arrival(Applier *self, TupleTableSlot *row, ChangePlace place);
extern void applier_put_departure(Applier *self, TupleTableSlot *row, ChangePlace place,
								  MirrorStep step);
extern void applier_put_delete(Applier *self, TupleTableSlot *row, ChangePlace place,
							   bool has_sequence);
extern void applier_put_truncate(Applier *self, TupleTableSlot *row, ChangePlace place);

#endif
