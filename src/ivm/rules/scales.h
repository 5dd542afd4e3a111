/*
 * Counting numeric values by scale.
 */
#ifndef DLT_SCALES_H
#define DLT_SCALES_H

#include "utils/array.h"
#include "utils/numeric.h"

extern ArrayType *scales_add(ArrayType *tally, Datum value, int64 weight);
extern ArrayType *scales_merge(ArrayType *tally, ArrayType *other, int64 weight);
extern Datum scales_round(Datum sum, ArrayType *tally);

#endif
