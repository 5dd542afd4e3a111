/*
 * Refreshing a feed, or the outbox of a sink.
 */
#ifndef DLT_DEMUX_FEED_H
#define DLT_DEMUX_FEED_H

#include "catalog/event.h"
#include "catalog/flow.h"
#include "ivm/plan/viewplan.h"
#include "write/writer.h"

/* A route, or the list of stores. */
typedef struct FeedInput
{
	const Flow *flow;
	const ViewPlan *plan; /* it tells what the query rests on; its steps are not run */
	List *cursors;
} FeedInput;

extern const char *route_why_whole(const ViewPlan *plan);
extern void feed_refresh(const Update *update, Dataset *dataset, List *inputs, bool full_refresh,
						 Tally *tally);

#endif
