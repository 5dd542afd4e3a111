/*
 * Telling whether two queries have the same keys and aggregates.
 */
#ifndef DLT_DEFINE_TERMS_H
#define DLT_DEFINE_TERMS_H

#include "totals/shape.h"

#define TERM_OF_ROWS "count(*)"

extern List *terms_of_shape(const Shape *shape);

#endif
