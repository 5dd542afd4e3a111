/*
 * A view's plan: its steps, and what they rest on.
 */
#ifndef DLT_VIEWPLAN_H
#define DLT_VIEWPLAN_H

#include "catalog/dataset.h"
#include "ivm/step/statement.h"
#include "ivm/step/step.h"

typedef struct ViewPlan
{
	Query *query; /* NULL if it has been left in the catalog; see view_plan_with_query() */
	const char *definition; /* its name there */
	TupleDesc result;		/* its columns */
	List *conditions;		/* of the view's expectations, which decide its rows too */
	Step *root;
	List *steps; /* each after its inputs */
	int state_count;
	List *demands;
	List *relations; /* whose change makes the plan obsolete */
	List *types;	 /* the same */
	bool rests_on_any_type;
	char *signature;	   /* changes if stored rows or state would no longer fit the plan */
	char *short_signature; /* see view_plan_fits(); or NULL */
	const char *why_not_incremental;
	bool has_indexed_datasets; /* a refresh has made the indexes that its lookups need on those */
	StatementCache *statements;
} ViewPlan;

extern ViewPlan *view_compile(Query *query, const Dataset *dataset, List *conditions);
extern ViewPlan *view_compile_for_rebuild(const ViewPlan *plan, const Dataset *dataset);
extern ViewPlan *view_compile_query(Query *query, int32 dataset_id, Oid owner);
extern const ViewPlan *view_plan_with_query(const ViewPlan *plan);
extern bool view_plan_fits(const ViewPlan *plan, const char *signature);

#endif
