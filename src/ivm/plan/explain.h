/*
 * Describing a view's steps.
 */
#ifndef DLT_EXPLAIN_H
#define DLT_EXPLAIN_H

#include "lib/stringinfo.h"

#include "catalog/dataset.h"
#include "ivm/plan/viewplan.h"

extern void view_explain(StringInfo out, const ViewPlan *plan, const Dataset *dataset, Oid owner);

#endif
