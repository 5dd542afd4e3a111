/*
 * One flow on its way from the relations that it reads to those that have replaced them.
 */
#ifndef DLT_FOLLOWER_H
#define DLT_FOLLOWER_H

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "catalog/moved.h"

extern Flow *follower_flow(int32 dataset_id, int32 flow_id);
extern MovedInput *follower_entry(const Flow *flow, MovedKind kind, Oid relid);
extern MovedInput *follower_describe(const Flow *flow, Oid relid);
extern List *follower_inputs(const Flow *flow);
extern Oid follower_successor(const MovedInput *input);
extern Oid follower_target(const MovedInput *input);
extern void follower_save_query(const Flow *flow);
extern bool follower_bind(const Flow *flow);

#endif
