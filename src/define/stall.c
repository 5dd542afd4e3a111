/*
 * Flows that could not follow a change of what they read.
 *
 * Such a flow is "stalled".  Its stored query is a row of typed nulls, which depends on no table
 * and is dumped like any view.  It keeps its text and its readers, so changes go on waiting for it,
 * and it carries on from its position when it is defined again.  Until then its dataset is failed.
 *
 * Callers hold the dataset's lock.
 */
#include "postgres.h"

#include "access/xact.h"

#include "catalog/access.h"
#include "catalog/event.h"
#include "define/rebind.h"
#include "define/stall.h"
#include "pipeline/plan.h"
#include "util/role.h"

static void
detach(Flow *flow, const char *reason)
{
	rebind_detach(internal_relation(flow->definition));

	/* The other flows' terms read no table. */
	if (flow->kind == FLOW_SNAPSHOT && flow->terms != NULL)
		rebind_detach(internal_relation(flow->terms));
	flow->stalled = pstrdup(reason);
	flow_save(flow);
}

/* Stall a flow that this transaction is about to define again. */
void
stall_briefly(Flow *flow)
{
	detach(flow, "its query is being replaced");
}

/* Stall a flow, and save it and its dataset.  The reason includes the way on. */
void
stall_flow(Dataset *dataset, Flow *flow, const char *reason)
{
	detach(flow, reason);
	dataset_save(dataset);
	plan_invalidate(dataset);
	CommandCounterIncrement();
}

/* Warn that a flow has stalled.  The reason may quote a value, so only the owner hears it. */
void
stall_announce(const Dataset *dataset, const Flow *flow)
{
	ereport(WARNING, errcode(ERRCODE_WARNING),
			errmsg("dataset %s cannot follow this change, and keeps its rows", dataset->name),
			access_acts_for(dataset->owner) ? errdetail("Its %s.", flow->stalled) : 0,
			errhint("It is failed until its owner defines it again."));
	event_add(NULL, dataset, "warning", "changed", flow->stalled, NULL);
}
