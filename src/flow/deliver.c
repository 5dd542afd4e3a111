/*
 * Refreshing a feed or a sink.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"

#include "capture/cursor.h"
#include "capture/member.h"
#include "capture/readers.h"
#include "demux/feed.h"
#include "demux/functions.h"
#include "demux/publish.h"
#include "flow/deliver.h"
#include "pipeline/plan.h"
#include "util/compat.h"
#include "util/role.h"

static void
run_routes(const Update *update, Dataset *dataset, List *flows, bool full_refresh, Tally *tally)
{
	List *inputs = NIL;

	foreach_ptr(FlowPlan, plan, flows)
	{
		FeedInput *input;

		if (plan->flow->kind == FLOW_PUBLISH)
			continue;
		input = palloc(sizeof(FeedInput));

		/* The plan's copy of the flow does not know what has been read since it was made. */
		*input = (FeedInput){flow_by_name(dataset->id, plan->flow->name), plan->watch,
							 cursors_open(plan->flow->id, plan->demands)};
		inputs = lappend(inputs, input);
	}
	feed_refresh(update, dataset, inputs, full_refresh, tally);
	foreach_ptr(FeedInput, input, inputs)
		cursors_advance(input->cursors);
}

/*
 * May an outbox be published in the transaction that fills it?  That saves a caller a second
 * refresh, and a worker nothing.  It takes a source whose log will tell which keys were sent,
 * should this fail, and none of this transaction's changes in it: writing a table, emptying it and
 * becoming its reader all leave a lock.
 */
static bool
is_settled(List *flows)
{
	const FlowPlan *route = llast(flows);

	if (MyBackendType == B_BG_WORKER || route->watch == NULL || route->awaits_capture ||
		route_why_whole(route->watch) != NULL)
		return false;
	foreach_oid(member, member_list(((Demand *) linitial(route->demands))->relid))
	{
		if (CheckRelationOidLockedByMe(member, RowExclusiveLock, true))
			return false;
	}
	return true;
}

static void
run_sink(const Update *update, Dataset *dataset, List *flows, bool full_refresh, Tally *tally)
{
	const Flow *flow = ((FlowPlan *) linitial(flows))->flow;
	const Dataset *feed = feed_of_sink(dataset);
	Tally outbox = {0};
	SavedRole saved;
	bool has_waiting;

	run_routes(update, dataset, flows, full_refresh, &outbox);
	if (full_refresh)
		sink_start_over(sink_get(dataset->id));
	role_enter(dataset->owner, flow->settings, &saved);
	has_waiting = sink_publish(update, dataset, feed ? feed : dataset, is_settled(flows), tally);
	role_leave(&saved);
	if (tally->method == METHOD_NONE)
		tally->method = outbox.method;
	if (outbox.reason != NULL || full_refresh)
	{
		tally->method = METHOD_FULL;
		tally->reason = full_refresh ? "full_refresh was asked for" : outbox.reason;
	}
	tally->has_more |= has_waiting;
	if (has_waiting && MyBackendType != B_BG_WORKER)
	{
		tally->reason = "this transaction's changes wait for the next refresh";
		ereport(NOTICE, errmsg("sink %s publishes only what has committed", dataset->name),
				errhint("Refresh it again after this transaction, or let a pipeline run it."));
	}
}

/* Refresh a feed or a sink.  See dataset_refresh() for what the caller must have done. */
void
deliver_dataset(const Update *update, Dataset *dataset, List *flows, bool full_refresh,
				Tally *tally)
{
	if (dataset->kind == DATASET_SINK)
		run_sink(update, dataset, flows, full_refresh, tally);
	else
		run_routes(update, dataset, flows, full_refresh, tally);
}
