/*
 * Refreshing a materialized view.
 */
#ifndef DLT_VIEW_H
#define DLT_VIEW_H

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "ivm/plan/viewplan.h"
#include "write/writer.h"

extern void view_forget_state(Dataset *dataset, const char *reason);
extern bool view_changes_by_itself(const ViewPlan *plan);
extern const char *view_why_logs_are_incomplete(const Dataset *dataset, List *cursors);
extern bool view_is_current(const Dataset *dataset, const ViewPlan *plan, List *cursors);
extern void view_refresh(Dataset *dataset, const Flow *flow, const ViewPlan *plan, List *cursors,
						 bool full_refresh, Tally *tally);

#endif
