/*
 * Dropping the changed rows that a join's unchanged inputs would filter out.
 */
#ifndef DLT_REDUCE_H
#define DLT_REDUCE_H

#include "ivm/rules/delta.h"

extern Delta *delta_reduce(const Pass *pass, const Step *join, const Bitmapset *changed, int input);

#endif
