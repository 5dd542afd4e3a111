/*
 * Computing the deltas of steps.
 */
#ifndef DLT_DELTA_H
#define DLT_DELTA_H

#include "ivm/viewplan.h"
#include "write/net.h"

/* How a step's rows have changed: weighted rows, not always netted. */
typedef struct Delta
{
	TupleDesc desc;
	Tuplestorestate *rows;
	TupleTableSlot *slot;
	bool has_negatives;
} Delta;

/* One incremental refresh of one view. */
typedef struct Run
{
	const ViewPlan *plan;
	List *cursors;
	Delta **deltas; /* by step number */
	QueryEnvironment *environment;
	int64 rescanned_groups;
	const char *why_partial;
} Run;

extern Delta *delta_create(TupleDesc desc);
extern void delta_put(Delta *delta, TupleTableSlot *row, int64 weight);
extern bool delta_is_empty(const Delta *delta);
extern void delta_read(const Delta *delta, RowSink sink);
extern void delta_out_of_step(void);

extern void deltas_compute(Run *run, Delta *result);
extern void state_replace(const Step *step, Delta *delta);

#endif
