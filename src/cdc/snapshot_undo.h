/*
 * The values that the last snapshot overwrote in a history.
 */
#ifndef DLT_CDC_SNAPSHOT_UNDO_H
#define DLT_CDC_SNAPSHOT_UNDO_H

#include "cdc/layout.h"

typedef struct Undo Undo;

extern Undo *undo_open(const Layout *layout, bool is_repeated);
extern void undo_remember(Undo *self, TupleTableSlot *version);
extern void undo_restore(Undo *self, TupleTableSlot *version);
extern void undo_close(Undo *self);

extern void undo_prune(const Dataset *dataset);

#endif
