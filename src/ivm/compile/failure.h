/*
 * Whether an expression may raise an error for some row.
 */
#ifndef DLT_FAILURE_H
#define DLT_FAILURE_H

#include "nodes/nodes.h"

extern bool expr_may_fail(Node *node);
extern bool expr_may_need_guard(Node *node);

#endif
