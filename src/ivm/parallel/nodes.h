/*
 * A chain's plan as nodes, which the server can write out and read back.
 */
#ifndef DLT_PARALLEL_NODES_H
#define DLT_PARALLEL_NODES_H

#include "ivm/join/chain.h"

extern List *chain_plan_to_node(const ChainPlan *plan);
extern ChainPlan chain_plan_from_node(List *node, List *steps);

#endif
