/*
 * The way into a streaming table.
 */
#ifndef DLT_INLET_H
#define DLT_INLET_H

#include "cdc/apply.h"
#include "write/terms.h"

typedef struct Inlet
{
	TupleDesc desc; /* of the rows that expectations see */
	Checker *checker;
	Writer *writer; /* one of these two */
	Applier *applier;
} Inlet;

extern Inlet *inlet_begin(const Dataset *dataset, List *flows, const char *flow_name,
						  CheckMode mode, Tally *tally);
extern bool inlet_put(Inlet *inlet, TupleTableSlot *row, bool is_delete);
extern void inlet_end(Inlet *inlet);

#endif
