/*
 * Steps that run a query whole.
 */
#ifndef DLT_RECOMPUTE_H
#define DLT_RECOMPUTE_H

#include "ivm/step/step.h"

extern Step *recompute_always(Query *query, const char *reason);
extern Step *recompute_on_change(Query *query, Oid owner, const char *reason);

#endif
