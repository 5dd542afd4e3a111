/*
 * Whether rebuilding a view is cheaper than working from its changes.
 */
#ifndef DLT_COST_H
#define DLT_COST_H

#include "catalog/dataset.h"

extern char *cost_why_rebuild(Dataset *dataset, List *cursors);
extern char *cost_describe_change(List *cursors);
extern double cost_budget_ms(const Dataset *dataset, List *cursors);
extern void cost_note_overrun(Dataset *dataset, List *cursors);
extern void cost_note_success(Dataset *dataset, List *cursors);
extern void cost_note_rebuild(Dataset *dataset, List *cursors, int64 microseconds);

#endif
