/*
 * Defining a seed, or a live flow beside one.  cdc/seed.c says what a seed is.
 *
 * The two may be defined in either order, so it is the live flow that decides the type of the
 * target's sequence, even if it comes second.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "cdc/ledger.h"
#include "cdc/seed.h"
#include "define/common.h"
#include "define/seeding.h"
#include "util/compat.h"
#include "util/names.h"

/* Settle whether a call of apply_changes is for a seed, and if so its name.  This takes no lock. */
void
seeding_complete_request(Request *request)
{
	if (request->once == CHOICE_UNSET)
	{
		const Flow *old = request_find_flow(define_find(name_to_range_var(request->name)), request);

		if (old != NULL && old->kind == FLOW_ONCE)
			request->once = CHOICE_TRUE;
	}
	if (request->once == CHOICE_TRUE && request->flow_name == NULL)
		request->flow_name = pstrdup(SEED_NAME);
}

/* The expressions that a seed without sequence_by has for a sequence in this target. */
List *
seeding_first_sequence(const Dataset *dataset)
{
	Oid type = TIMESTAMPTZOID;

	if (ledger_is_started(dataset))
		type = TupleDescAttr(ledger_sequence_desc(dataset), 0)->atttypid;
	return list_make1(seed_first_sequence(type));
}

/* Refuse a seed without sequence_by beside a flow with one, whose lowest value is not known. */
void
seeding_check_order(const Dataset *dataset, List *flows)
{
	const Flow *unordered = NULL;
	const Flow *ordered = NULL;

	foreach_ptr(Flow, flow, flows)
	{
		if (flow->kind == FLOW_ONCE && flow->sequence_by == NULL)
			unordered = flow;
		else if (flow->kind != FLOW_ONCE && flow->sequence_by != NULL)
			ordered = flow;
	}
	if (unordered != NULL && ordered != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("cannot tell the order of flow \"%s\" among the events for %s",
					   unordered->name, dataset->name),
				errdetail("Flow \"%s\" is ordered by %s.", ordered->name, ordered->sequence_by),
				errhint("Give sequence_by for both.  A constant will do for rows that have none."));
}

/* Are there flows, and all of them seeds? */
bool
seeding_has_only_seeds(List *flows)
{
	return flows != NIL && seeding_leading_flow(flows)->kind == FLOW_ONCE;
}

/* Have the target's seeds given events that would be later than the messages of a new flow? */
bool
seeding_hides_messages(const Dataset *dataset)
{
	return dataset->last_refresh != 0 && seeding_has_only_seeds(flow_list(dataset->id)) &&
		   TupleDescAttr(ledger_sequence_desc(dataset), 0)->atttypid == INT8OID &&
		   seed_has_positive_sequence(dataset);
}

/* The flow whose sequence gives the target's its type: the first live one, or else the first. */
Flow *
seeding_leading_flow(List *flows)
{
	foreach_ptr(Flow, flow, flows)
	{
		if (flow->kind != FLOW_ONCE)
			return flow;
	}
	return linitial(flows);
}
