/*
 * Putting the hops of a join in order.
 */
#ifndef DLT_JOIN_ORDER_H
#define DLT_JOIN_ORDER_H

#include "ivm/join/chain.h"

extern double order_fanout(Joiner *joiner, const JoinGraph *graph, int operand, List *keys);
extern List *order_hops(Joiner *joiner, const JoinGraph *graph, int driver, double rows,
						double *most_rows);
extern ChainPlan plan_match(const Step *step, List *operands);

#endif
