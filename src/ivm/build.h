/*
 * Building a view's state tables.
 */
#ifndef DLT_BUILD_H
#define DLT_BUILD_H

#include "catalog/dataset.h"
#include "ivm/plan/viewplan.h"

extern ErrorData *states_build(Dataset *dataset, const ViewPlan *plan, List *changed_only);

#endif
