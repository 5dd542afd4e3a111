/*
 * Counting numeric values by scale.
 */
#ifndef DLT_SCALES_H
#define DLT_SCALES_H

#include "utils/array.h"
#include "utils/numeric.h"

extern ArrayType *scales_add(ArrayType *tally, Numeric value, int64 weight);
extern int scales_largest(ArrayType *tally);

#endif
