/*
 * ON UPDATE CASCADE for rows whose referenced values change places.
 */
#ifndef DLT_CASCADES_H
#define DLT_CASCADES_H

#include "nodes/execnodes.h"

extern List *cascades_begin(ResultRelInfo *info);
extern void cascades_put(List *cascades, TupleTableSlot *old_row, TupleTableSlot *new_row);
extern void cascades_end(List *cascades);

#endif
