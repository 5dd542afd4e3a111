/*
 * Keeping a replayed message from bringing back a row that a later one has deleted.
 */
#ifndef DLT_DELETIONS_H
#define DLT_DELETIONS_H

#include "cdc/layout.h"

typedef struct Deletions Deletions;

extern Deletions *deletions_begin(const Dataset *dataset, int32 flow_id);
extern void deletions_add(Deletions *self, TupleTableSlot *key, int64 position);
extern void deletions_add_truncate(Deletions *self, int64 position);
extern bool deletions_may_follow(const Deletions *self, int64 position);
extern bool deletions_follow(Deletions *self, TupleTableSlot *event, int64 position);
extern void deletions_refuse_replay(const Deletions *self, TupleTableSlot *key);
extern void deletions_end(Deletions *self, bool may_be_replayed);

#endif
