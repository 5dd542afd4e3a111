/*
 * Finding the bounds that a view's steps put on ranks.
 */
#ifndef DLT_RANKS_H
#define DLT_RANKS_H

#include "ivm/step/step.h"

extern void ranks_bound(Step *root);

#endif
