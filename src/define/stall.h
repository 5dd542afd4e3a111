/*
 * Flows that could not follow a change of what they read.
 */
#ifndef DLT_STALL_H
#define DLT_STALL_H

#include "catalog/dataset.h"
#include "catalog/flow.h"

extern void stall_briefly(Flow *flow);
extern void stall_flow(Dataset *dataset, Flow *flow, const char *reason);
extern void stall_announce(const Dataset *dataset, const Flow *flow);

#endif
