/*
 * Following what a command has dropped.
 */
#ifndef DLT_DROPPED_H
#define DLT_DROPPED_H

#include "catalog/dataset.h"
#include "catalog/flow.h"

extern void dropped_announce(const Dataset *dataset, bool is_named);
extern void dropped_follow(void);
extern void dropped_lose_definition(const char *name);
extern void dropped_lose_flow(const Flow *flow);

#endif
