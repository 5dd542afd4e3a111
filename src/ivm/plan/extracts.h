/*
 * Keeping the few rows of a large dimension that pass a view's filter.
 */
#ifndef DLT_EXTRACTS_H
#define DLT_EXTRACTS_H

#include "ivm/step/step.h"

extern List *extracts_choose(List *steps);
extern void extracts_insert(List *steps, List *numbers);

#endif
