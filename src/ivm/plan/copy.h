/*
 * Copying a finished plan.
 */
#ifndef DLT_PLAN_COPY_H
#define DLT_PLAN_COPY_H

#include "ivm/plan/viewplan.h"

extern ViewPlan *view_plan_copy(const ViewPlan *plan);

#endif
