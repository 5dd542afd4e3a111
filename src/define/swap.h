/*
 * Changes of what the flows of a streaming table read.
 */
#ifndef DLT_SWAP_H
#define DLT_SWAP_H

#include "define/request.h"

extern Obstacle *swap_find_obstacle(const Dataset *dataset, List *old_flows, List *requests);
extern char *swap_find_loss(const Dataset *dataset, List *old_flows, List *requests);
extern void swap_record(const Dataset *dataset, const Flow *old_flow, const Request *request);
extern bool swap_settle(const Dataset *dataset, const Flow *old_flow);

#endif
