/*
 * Pairing rows that go with rows that come, by a table's other unique keys.
 */
#ifndef DLT_PAIRING_H
#define DLT_PAIRING_H

#include "write/writer.h"

typedef struct Pairing Pairing;

extern Pairing *pairing_begin(Writer *writer, const Target *target);
extern void pairing_hold_insert(Pairing *self, TupleTableSlot *row);
extern void pairing_hold_delete(Pairing *self, ItemPointer tid);
extern void pairing_forget(Pairing *self);
extern void pairing_end(Pairing *self);

#endif
