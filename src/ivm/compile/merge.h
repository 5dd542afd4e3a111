/*
 * Merging steps that need not be apart.
 */
#ifndef DLT_MERGE_H
#define DLT_MERGE_H

#include "ivm/step/step.h"

extern List *steps_in_order(Step *root);
extern void steps_merge(Step *root);

#endif
