/*
 * Which datasets read which.
 */
#ifndef DLT_GRAPH_H
#define DLT_GRAPH_H

#include "catalog/dataset.h"
#include "catalog/flow.h"

extern List *graph_flow_inputs(const Flow *flow);
extern List *graph_with_upstream(List *datasets);
extern List *graph_readers(Oid relid);
extern List *graph_downstream(List *relids);

#endif
