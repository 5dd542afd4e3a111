/*
 * Comparing a view with its query.
 */
#ifndef DLT_VERIFY_H
#define DLT_VERIFY_H

#include "catalog/flow.h"
#include "ivm/plan/viewplan.h"

extern void view_compare(const Dataset *dataset, const Flow *flow, const ViewPlan *plan,
						 int64 *missing, int64 *extra);

#endif
