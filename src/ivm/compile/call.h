/*
 * The arguments of aggregates and window functions that the server computes from stored rows.
 */
#ifndef DLT_CALL_H
#define DLT_CALL_H

#include "nodes/primnodes.h"

extern List *call_guard_arguments(List *arguments, Expr *filter);
extern List *call_inputs(Node *arguments);

#endif
