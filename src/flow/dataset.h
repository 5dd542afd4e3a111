/*
 * Refreshing one dataset.
 */
#ifndef DLT_FLOW_DATASET_H
#define DLT_FLOW_DATASET_H

#include "source/source.h"
#include "write/writer.h"

extern const char *method_name(Method method);
extern void dataset_refresh(const Update *update, Dataset *dataset, List *flows, bool full_refresh,
							SourceMemos *shared, Tally *tally);

#endif
