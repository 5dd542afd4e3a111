/*
 * Checking a writer's unique and exclusion constraints before or after their usual time.
 */
#ifndef DLT_UNIQUE_H
#define DLT_UNIQUE_H

#include "util/compat.h"
#include "write/writer.h"

typedef struct UniqueChecker UniqueChecker;

extern UniqueChecker *unique_begin(Writer *writer);
extern bool unique_may_differ(const UniqueChecker *self, TupleTableSlot *a, TupleTableSlot *b);
extern bool unique_is_taken(UniqueChecker *self, TupleTableSlot *row, ItemPointer own_tid);
extern List *unique_insert_deferred(UniqueChecker *self, TupleTableSlot *row,
									TU_UpdateIndexes indexes);
extern void unique_end(UniqueChecker *self);

#endif
