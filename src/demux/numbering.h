/*
 * Giving entries their numbers.
 */
#ifndef DLT_DEMUX_NUMBERING_H
#define DLT_DEMUX_NUMBERING_H

#include "catalog/dataset.h"
#include "catalog/era.h"

extern int64 numbering_clock(void);
extern bool numbering_is_current(const Dataset *dataset, const Era *era);
extern void numbering_prepare(const Dataset *dataset);
extern int64 numbering_take(const Dataset *dataset, int64 count);
extern int64 numbering_above_lost(const Dataset *dataset);

#endif
