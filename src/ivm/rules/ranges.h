/*
 * Reading the partners of a delta by ranges of keys, in place of a lookup for each row.
 */
#ifndef DLT_RANGES_H
#define DLT_RANGES_H

#include "ivm/rules/delta.h"

extern Tuplestorestate *ranges_fetch(const Pass *pass, const Step *join, const Delta *delta,
									 int input, int partner);

#endif
