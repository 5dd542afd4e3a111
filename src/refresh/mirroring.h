/*
 * Running a flow of apply_changes that reads CHANGES.
 */
#ifndef DLT_MIRRORING_H
#define DLT_MIRRORING_H

#include "pipeline/plan.h"
#include "source/files/arrivals.h"
#include "write/writer.h"

extern bool mirroring_is_for(const FlowPlan *plan);
extern void mirroring_run(const Dataset *dataset, List *flows, const FlowPlan *plan, List *cursors,
						  Arrivals *arrivals, Tally *tally);

#endif
