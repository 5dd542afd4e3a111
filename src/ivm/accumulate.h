/*
 * The delta of an aggregate step.
 */
#ifndef DLT_ACCUMULATE_H
#define DLT_ACCUMULATE_H

#include "ivm/delta.h"

extern void accumulate_delta(Run *run, const Step *step, Delta *delta);

#endif
