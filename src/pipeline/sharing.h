/*
 * Which streams can share a target of apply_changes.
 */
#ifndef DLT_SHARING_H
#define DLT_SHARING_H

#include "catalog/dataset.h"

extern List *sharing_live_flows(List *flows);
extern bool sharing_reads_only_changes(List *flows);
extern void sharing_refuse_unsure_deletes(const Dataset *dataset, List *flows);

#endif
