/*
 * Keeping purged rows of a target of apply_changes from coming back.
 */
#ifndef DLT_ERASE_H
#define DLT_ERASE_H

#include "storage/itemptr.h"

#include "catalog/dataset.h"

typedef struct Eraser Eraser;

extern Eraser *eraser_begin(const Dataset *dataset);
extern void eraser_put(Eraser *self, ItemPointer tid);
extern void eraser_end(Eraser *self);

#endif
