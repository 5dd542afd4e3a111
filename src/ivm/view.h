/*
 * Refreshing a materialized view.
 */
#ifndef DLT_VIEW_H
#define DLT_VIEW_H

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "ivm/viewplan.h"
#include "write/target.h"
#include "write/writer.h"

extern Target *view_target(const Dataset *dataset, const ViewPlan *plan);
extern bool view_is_current(const Dataset *dataset, const ViewPlan *plan, List *cursors);
extern void view_refresh(Dataset *dataset, const Flow *flow, const ViewPlan *plan, List *cursors,
						 bool full_refresh, Tally *tally);
extern void view_compare(const Dataset *dataset, const Flow *flow, const ViewPlan *plan,
						 int64 *missing, int64 *extra);

#endif
