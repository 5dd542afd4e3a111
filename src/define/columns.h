/*
 * Which columns a dataset is to have.
 */
#ifndef DLT_COLUMNS_H
#define DLT_COLUMNS_H

#include "define/declared.h"
#include "define/request.h"

extern List *columns_resolve(List *names, TupleDesc desc, const char *argument);
extern List *columns_resolve_except(List *names, List *stored, TupleDesc desc,
									const char *argument);
extern TupleDesc columns_filled_by(const Flow *flow, TupleDesc result);
extern List *columns_resolve_sortable(List *names, TupleDesc desc, const char *argument);
extern TupleDesc columns_of_requests(const Dataset *dataset, List *requests);
extern List *columns_plan(Dataset *dataset, const Request *request, const Flow *flow,
						  const Flow *old_flow, List *other_flows, bool changes_kind,
						  Declared **declaration);
extern bool columns_set_order(Dataset *dataset, const Request *request, const Flow *flow,
							  List *other_flows);
extern bool columns_are_inferred_anew(const Request *request, const Flow *old_flow);
extern void columns_check_flows(const Dataset *dataset);

#endif
