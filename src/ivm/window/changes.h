/*
 * The changes to a WINDOW step's input, in the step's order and a place at a time.
 */
#ifndef DLT_WINDOW_CHANGES_H
#define DLT_WINDOW_CHANGES_H

#include "ivm/window/ordering.h"
#include "util/query.h"

typedef struct SortedChanges SortedChanges;

extern SortedChanges *sorted_changes_begin(const Ordering *ordering);
extern RowSink sorted_changes_sink(SortedChanges *changes);
extern void sorted_changes_sort(SortedChanges *changes);
extern TupleTableSlot *sorted_changes_place(const SortedChanges *changes);
extern bool sorted_changes_take_removal(SortedChanges *changes, TupleTableSlot *stored);
extern TupleTableSlot *sorted_changes_take_addition(SortedChanges *changes);
extern void sorted_changes_advance(SortedChanges *changes);
extern int64 sorted_changes_count(const SortedChanges *changes);
extern void sorted_changes_end(SortedChanges *changes);

#endif
