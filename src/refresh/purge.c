/*
 * dlt.purge(): removing the rows of a streaming table that meet a condition, and the traces of
 * them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "capture/member.h"
#include "catalog/access.h"
#include "catalog/event.h"
#include "catalog/provenance.h"
#include "catalog/redact.h"
#include "flow/quarantined.h"
#include "flow/removal.h"
#include "pipeline/graph.h"
#include "totals/picture.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/locks.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"
#include "write/expressions.h"

CHECKED_FUNCTION_INFO_V1(dlt_purge);

/*
 * The datasets that may have seen a row of this one: itself, all below it, and those of the
 * caller's that are above it or share a source with it.
 */
static List *
list_related(Dataset *dataset)
{
	List *related = lcons(dataset, graph_downstream(list_make1_oid(dataset->relid)));
	List *upstream = list_make1(dataset);
	List *relids = NIL;

	/* This is no graph_with_upstream(), since a cycle must not prevent a purge. */
	for (int i = 0; i < list_length(upstream); i++)
	{
		foreach_ptr(Flow, flow, flow_list(((Dataset *) list_nth(upstream, i))->id))
		{
			foreach_oid(relid, list_difference_oid(graph_flow_inputs(flow), relids))
			{
				Dataset *parent = dataset_by_relid(relid);

				relids = lappend_oid(relids, relid);
				if (parent != NULL)
					upstream = lappend(upstream, parent);
			}
		}
	}
	foreach_ptr(Dataset, other, list_concat(upstream, graph_downstream(relids)))
	{
		if (OidIsValid(other->owner) && relation_is_owned(other->relid))
			related = lappend(related, other);
	}
	return related;
}

/* The search of totals computes their rows, which is the owner's code, so it runs as the owner. */
static int64
purge_groups(Dataset *dataset, const Query *search, Tuplestorestate *tids)
{
	List *flows = plan_build(dataset);
	const FlowPlan *plan = flows != NIL ? linitial(flows) : NULL;
	SavedRole saved;
	int64 count;

	if (plan == NULL || plan->totals == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot purge %s, whose totals have lost their query", dataset->name),
				errhint("Define it again first."));
	role_enter(dataset->owner, plan->flow->settings, &saved);
	(void) query_run(picture_search(dataset, plan->totals, search), NULL, sink_to_tuplestore(tids));
	if (tuplestore_tuple_count(tids) > 0)
		provenance_note_uneven(dataset->id);
	count = removal_delete(dataset, plan, tids, query_result_desc(search));
	role_leave(&saved);
	return count;
}

Datum
dlt_purge(PG_FUNCTION_ARGS)
{
	Tuplestorestate *tids = tuplestore_begin_heap(false, false, work_mem);
	Dataset *dataset;
	ErrorContextCallback callback = {error_context_stack, locks_explain_error};
	SavedRole saved;
	Query *search;
	int64 count;
	int64 quarantined;

	access_begin("purge");
	dataset = access_open(arg_required_text(fcinfo, 0, "dataset"));
	access_refuse_delivering(dataset, "purge");
	if (dataset->kind == DATASET_VIEW)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot purge materialized view %s", dataset->name),
				errhint("Remove the rows from the tables that it reads."));
	relation_refuse_if_being_written(dataset->relid);
	search = expressions_parse_search(arg_required_text(fcinfo, 1, "condition"), dataset->relid);

	locks_expect_reading(dataset->relid, list_length(member_list(dataset->relid)));
	error_context_stack = &callback;

	/* The condition is the caller's code; the table's triggers are its owner's. */
	PushActiveSnapshot(GetTransactionSnapshot());
	if (dataset->kind != DATASET_TOTALS)
		(void) query_run(search, NULL, sink_to_tuplestore(tids));
	quarantined = quarantined_purge(dataset, search);
	role_enter(dataset->owner, role_current_settings(), &saved);
	if (dataset->kind != DATASET_TOTALS)
		count = removal_delete(dataset, NULL, tids, query_result_desc(search));
	else
		count = purge_groups(dataset, search, tids);
	role_leave(&saved);
	PopActiveSnapshot();
	tuplestore_end(tids);
	error_context_stack = callback.previous;

	redact_records(list_related(dataset));

	/* The condition may name whoever is being erased, so it stays out of the log. */
	dataset_save(dataset);
	event_add(NULL, dataset, "info", "purged", psprintf("rows purged: " INT64_FORMAT, count),
			  psprintf("{\"deleted\": " INT64_FORMAT ", \"quarantined\": " INT64_FORMAT "}", count,
					   quarantined));
	PG_RETURN_INT64(count);
}
