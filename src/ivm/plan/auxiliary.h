/*
 * Auxiliary views: storing the few rows of a large dimension that pass a view's filter.
 */
#ifndef DLT_IVM_PLAN_AUXILIARY_H
#define DLT_IVM_PLAN_AUXILIARY_H

#include "ivm/step/step.h"

extern List *auxiliary_views_choose(List *steps);
extern void auxiliary_views_insert(List *steps, List *numbers);

#endif
