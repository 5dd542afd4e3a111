/*
 * Flows that run once, and whether they could run again.
 */
#ifndef DLT_ONCE_H
#define DLT_ONCE_H

#include "pipeline/plan.h"
#include "util/query.h"

extern void once_run(const FlowPlan *plan, const Query *query, RowSink sink);
extern char *once_find_loss(const FlowPlan *plan);

#endif
