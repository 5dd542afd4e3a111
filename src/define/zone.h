/*
 * Changes of type whose outcome depends on a time zone.
 */
#ifndef DLT_DEFINE_ZONE_H
#define DLT_DEFINE_ZONE_H

#include "nodes/parsenodes.h"

#include "catalog/flow.h"

extern bool zone_decides_cast(Oid from, Oid to);
extern const char *zone_of_flow(const Flow *flow);
extern bool zones_agree(const char *a, const char *b);
extern bool zone_changes_computation(Query *old, Query *new);
extern void zone_follow_in_quarantine(Oid relid, const char *column);

#endif
