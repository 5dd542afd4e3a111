/*
 * Subqueries that are only another way to write a constant.
 */
#ifndef DLT_CONSTANT_H
#define DLT_CONSTANT_H

#include "nodes/pg_list.h"

extern List *constants_fold(List *queries);

#endif
