/*
 * One pass over an index, for keys that come in its order.
 */
#ifndef DLT_SWEEP_H
#define DLT_SWEEP_H

#include "executor/tuptable.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "util/row.h"

typedef struct Sweep Sweep;

extern Sweep *sweep_begin(Relation table, Relation index, Snapshot snapshot, const RowKey *key);
extern int64 sweep_past(Sweep *sweep, TupleTableSlot *row);
extern bool sweep_fetch_last(Sweep *sweep, TupleTableSlot *stored);
extern void sweep_end(Sweep *sweep);

#endif
