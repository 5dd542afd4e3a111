/*
 * Defining feeds and their routes.
 */
#ifndef DLT_PIPELINE_DEMUX_H
#define DLT_PIPELINE_DEMUX_H

#include "define/define.h"

extern void demux_require_kind(const Dataset *dataset, DatasetKind kind);
extern Oid demux_find_source(const char *name);
extern bool demux_set_flow(const Dataset *dataset, Flow *flow, const Query *query);
extern bool demux_set_route(const Dataset *dataset, Flow *route, Oid source);
extern void demux_drop_route(const Dataset *dataset, const Flow *route);
extern void demux_settle(Dataset *dataset, bool is_new, const char *change);

#endif
