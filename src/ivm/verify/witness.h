/*
 * Checking a view's state against its sources.
 */
#ifndef DLT_WITNESS_H
#define DLT_WITNESS_H

#include "ivm/plan/viewplan.h"

/* From the best to the worst. */
typedef enum Verdict
{
	STATE_IS_RIGHT,
	STATE_MAY_BE_RIGHT, /* a step differs that has no lasting order for its ties */
	STATE_IS_WRONG
} Verdict;

extern bool witness_exists(const Dataset *dataset, const ViewPlan *plan);
extern Verdict witness_check(const Dataset *dataset, const ViewPlan *plan);

#endif
