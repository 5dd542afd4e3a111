/*
 * Compiling a view's query to steps.
 */
#ifndef DLT_COMPILE_H
#define DLT_COMPILE_H

#include "ivm/step.h"

typedef struct ViewPlan
{
	Query *query;
	Step *root;
	List *steps; /* each after its inputs */
	List *demands;
	List *relations; /* whose change makes the plan obsolete */
	char *signature; /* changes if stored rows or state would no longer fit the plan */
	const char *why_not_incremental;
} ViewPlan;

extern ViewPlan *view_compile(Query *query, int32 dataset_id, Oid owner, List *conditions,
							  bool always_full);

#endif
