/*
 * Taking the conditions of a semijoin apart into alternatives.
 */
#ifndef DLT_ARMS_H
#define DLT_ARMS_H

#include "nodes/pg_list.h"

extern List *arms_find(List *conditions, List *other_columns);

#endif
