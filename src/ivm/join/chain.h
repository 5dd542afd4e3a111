/*
 * Running a join a hop at a time.
 */
#ifndef DLT_CHAIN_H
#define DLT_CHAIN_H

#include "ivm/join/probe.h"

/* Its expressions read the columns of all the join's operands. */
typedef struct ChainPlan
{
	const Step *join; /* has the operands as inputs */
	int driver;		  /* the operand whose rows are put in */
	List *quals;	  /* which those must meet */
	List *hops;
	List *targets;
} ChainPlan;

typedef struct Chain Chain;

extern Chain *chain_begin(Joiner *joiner, const ChainPlan *plan, RowSink output);
extern RowSink chain_input(Chain *chain);
extern bool chain_holds_rows(const Chain *chain);
extern void chain_end(Chain *chain);

extern Chain *chain_open_nested(Prober *prober, const ChainPlan *plan);
extern bool chain_visit(Chain *chain, const Datum *given, RowVisitor visit, void *arg);

#endif
