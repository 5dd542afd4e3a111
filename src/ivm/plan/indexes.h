/*
 * The indexes that a view's steps look rows up by.
 */
#ifndef DLT_INDEXES_H
#define DLT_INDEXES_H

#include "catalog/dataset.h"
#include "ivm/plan/viewplan.h"

extern bool indexes_serve_all(List *lookups);
extern bool indexes_serve(const Step *step, List *values);
extern bool indexes_serve_operand(const Step *step, int operand);
extern List *indexes_missing(const ViewPlan *plan, const Dataset *dataset, Oid owner);
extern void indexes_create_on_datasets(const ViewPlan *plan, const Dataset *dataset,
									   bool is_definition);
extern void indexes_create_on_state(const ViewPlan *plan, const Step *step, bool is_new);
extern void indexes_create_clustering(const Dataset *dataset);

#endif
