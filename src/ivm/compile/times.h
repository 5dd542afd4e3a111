/*
 * Finding the time windows in an expression.
 */
#ifndef DLT_TIMES_H
#define DLT_TIMES_H

#include "nodes/pg_list.h"

extern bool expr_is_time(Node *node);
extern Node *times_isolate(Node *node);
extern List *times_find(Node *node);

#endif
