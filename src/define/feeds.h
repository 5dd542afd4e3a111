/*
 * Defining feeds and their routes.
 */
#ifndef DLT_DEFINE_FEEDS_H
#define DLT_DEFINE_FEEDS_H

#include "nodes/parsenodes.h"

#include "catalog/dataset.h"
#include "catalog/flow.h"

extern Oid delivery_find_source(const char *name);
extern bool delivery_set_flow(const Dataset *dataset, Flow *flow, const Query *query);
extern bool route_set(const Dataset *dataset, Flow *route, Oid source);
extern void route_drop(const Dataset *dataset, const Flow *route);
extern void delivery_settle(Dataset *dataset, bool is_new, const char *change);

#endif
