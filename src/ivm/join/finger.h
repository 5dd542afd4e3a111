/*
 * Finger search in a B-tree: finding a key by stepping on from the one before.
 */
#ifndef DLT_FINGER_H
#define DLT_FINGER_H

#include "ivm/join/index.h"

typedef struct Finger Finger;

extern Finger *finger_create(Relation table, const IndexChoice *choice, Snapshot snapshot);
extern Finger *finger_create_for_index(Relation table, Relation index, Oid given_type,
									   Snapshot snapshot);
extern bool finger_seek(Finger *finger, Datum given);
extern bool finger_next(Finger *finger, TupleTableSlot *slot);
extern void finger_end(Finger *finger);

#endif
