/*
 * The way into a streaming table.
 */
#ifndef DLT_INLET_H
#define DLT_INLET_H

#include "cdc/apply.h"
#include "pipeline/plan.h"
#include "write/router.h"
#include "write/terms.h"

typedef struct Inlet
{
	TupleDesc desc; /* of the rows that expectations see */
	Checker *checker;
	Writer *writer; /* one of these three */
	Router *router;
	Applier *applier;

	Oid relid;
	Tally *tally;
	Projection *casts; /* these two for the rows of a query */
	int delete_column; /* or -1 */
} Inlet;

extern Inlet *inlet_begin(const Dataset *dataset, List *flows, const char *flow_name,
						  CheckMode mode, Tally *tally);
extern bool inlet_put(Inlet *inlet, TupleTableSlot *row, bool is_delete);
extern Query *inlet_prepare_query(Inlet *inlet, const Query *query, RowSink *sink);
extern void inlet_end(Inlet *inlet);

extern bool inlet_drops_rescued(const FlowPlan *plan);

#endif
