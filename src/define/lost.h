/*
 * Flows that a cascade has taken.
 */
#ifndef DLT_LOST_H
#define DLT_LOST_H

#include "catalog/dataset.h"
#include "catalog/flow.h"

extern void lost_add(Dataset *dataset, const Flow *flow);
extern bool lost_accept(Dataset *dataset, const char *flow_name);
extern void lost_settle(Dataset *dataset);

#endif
