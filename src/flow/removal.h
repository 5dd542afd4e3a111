/*
 * Deleting rows of a streaming table without stopping its streams.
 */
#ifndef DLT_FLOW_REMOVAL_H
#define DLT_FLOW_REMOVAL_H

#include "pipeline/plan.h"
#include "write/writer.h"

extern int64 removal_delete(Dataset *dataset, const FlowPlan *totals_plan, Tuplestorestate *tids,
							TupleDesc desc);

#endif
