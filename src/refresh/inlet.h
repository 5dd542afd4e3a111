/*
 * The way into a streaming table.
 */
#ifndef DLT_INLET_H
#define DLT_INLET_H

#include "cdc/apply.h"
#include "pipeline/plan.h"
#include "refresh/omissions.h"
#include "refresh/replicating.h"
#include "write/router.h"
#include "write/terms.h"

typedef struct Inlet
{
	TupleDesc desc; /* of the rows that expectations see */
	Checker *checker;
	Writer *writer; /* one of these four */
	Router *router;
	Applier *applier;
	Replicator *replicator;

	const Dataset *dataset;
	const FlowPlan *plan; /* NULL if the flow has been dropped */
	Tally *tally;
	int unchanged_column; /* of an appended row; or -1 */

	/* For the rows of a query. */
	Projection *casts;
	int delete_column;	  /* or -1 */
	Omissions *omissions; /* or NULL */
} Inlet;

extern Inlet *inlet_begin(const Dataset *dataset, List *flows, const char *flow_name,
						  CheckMode mode, Tally *tally);
extern bool inlet_put(Inlet *inlet, TupleTableSlot *row, bool is_delete);
extern Query *inlet_prepare_query(Inlet *inlet, const Query *query, RowSink *sink);
extern Funnel *inlet_open_kafka(Inlet *inlet, int call, Registry *registry, bool is_replay);
extern void inlet_read_streams(Inlet *inlet, List *cursors, Arrivals *arrivals);
extern void inlet_end(Inlet *inlet);

extern bool inlet_drops_rescued(const FlowPlan *plan);

#endif
