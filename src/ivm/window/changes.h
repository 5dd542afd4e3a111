/*
 * The changes to a WINDOW step's input, in the step's order and a place at a time.
 */
#ifndef DLT_WINDOW_CHANGES_H
#define DLT_WINDOW_CHANGES_H

#include "ivm/window/ordering.h"
#include "util/query.h"

typedef struct SortedChanges SortedChanges;

extern SortedChanges *sorted_changes_begin(const Ordering *ordering);
extern RowSink sorted_changes_sink(SortedChanges *self);
extern void sorted_changes_sort(SortedChanges *self);
extern TupleTableSlot *sorted_changes_place(const SortedChanges *self);
extern bool sorted_changes_take_removal(SortedChanges *self, TupleTableSlot *stored);
extern TupleTableSlot *sorted_changes_take_addition(SortedChanges *self);
extern void sorted_changes_advance(SortedChanges *self);
extern int64 sorted_changes_count(const SortedChanges *self);
extern void sorted_changes_end(SortedChanges *self);

#endif
