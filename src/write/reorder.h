/*
 * Ordering a writer's changes so that unique values can pass from row to row.
 */
#ifndef DLT_REORDER_H
#define DLT_REORDER_H

#include "write/writer.h"

typedef struct Reorder Reorder;

extern Reorder *reorder_begin(Writer *writer, const Target *target);
extern void reorder_hold_insert(Reorder *self, TupleTableSlot *row);
extern bool reorder_hold_update(Reorder *self, ItemPointer tid, TupleTableSlot *old_row,
								TupleTableSlot *new_row);
extern void reorder_forget(Reorder *self);
extern void reorder_end(Reorder *self);

#endif
