/*
 * Finding the stored rows that a change within their subquery may affect.
 */
#ifndef DLT_TRAIL_H
#define DLT_TRAIL_H

#include "ivm/compile/leaves.h"

extern Step *trail_find(Leaf *leaf, Step *recompute, List *columns);

#endif
