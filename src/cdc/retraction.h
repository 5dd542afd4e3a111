/*
 * Taking events back, and applying others in their place.
 */
#ifndef DLT_CDC_RETRACTION_H
#define DLT_CDC_RETRACTION_H

#include "cdc/layout.h"
#include "write/writer.h"

typedef struct Retraction Retraction;

extern Retraction *retraction_begin(const Dataset *dataset);
extern void retraction_take_back(Retraction *self, TupleTableSlot *event);
extern void retraction_take_back_row(Retraction *self, ItemPointer tid);
extern void retraction_put(Retraction *self, TupleTableSlot *event);
extern int64 retraction_end(Retraction *self, Tally *tally);

#endif
