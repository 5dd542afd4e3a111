/*
 * dlt.explain().  Views, feeds and sources each describe themselves, and this puts the lines
 * together.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "catalog/access.h"
#include "catalog/expectation.h"
#include "demux/explain.h"
#include "ivm/plan/explain.h"
#include "pipeline/expiry.h"
#include "pipeline/plan.h"
#include "source/stream.h"
#include "source/syntax.h"
#include "totals/shape.h"
#include "totals/totals.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "write/partition.h"

CHECKED_FUNCTION_INFO_V1(dlt_explain);

/* The flow is NULL if its state is not to be shown. */
static void
explain_sources(StringInfo out, List *sources, const Flow *flow)
{
	foreach_ptr(SourcePlan, source, sources)
	{
		if (source->routine->explain != NULL)
			source->routine->explain(out, source, flow);
	}
}

static void
explain_dataset(StringInfo out, const Dataset *dataset)
{
	bool is_for_owner = has_privs_of_role(GetUserId(), dataset->owner);
	SavedRole saved;

	if (!relation_is_visible(dataset->relid))
		access_require_owner(dataset);
	role_enter(dataset->owner, NIL, &saved);
	appendStringInfo(out, "%s: %s", dataset->name, dataset_kind_name(dataset->kind));
	if (dataset->kind == DATASET_APPEND && partition_column(dataset->relid) != NULL)
		appendStringInfo(out, ", partitioned by %s",
						 quote_identifier(partition_column(dataset->relid)));
	foreach_ptr(FlowPlan, plan, plan_build(dataset))
	{
		const Flow *flow = plan->flow;

		appendStringInfoChar(out, '\n');
		if (plan->view != NULL)
			view_explain(out, plan->view, dataset, dataset->owner);
		else if (dataset_delivers(dataset))
			feed_explain(out, dataset, flow, plan->watch);
		else if (plan->totals != NULL)
		{
			appendStringInfo(out, "flow %s: ", flow->name);
			totals_explain(out, dataset, plan->totals);
		}
		else if (flow->kind == FLOW_APPLY_CHANGES)
			appendStringInfo(out, "flow %s: apply_changes by (%s), in the order of %s", flow->name,
							 names_join(dataset->keys),
							 flow->sequence_by ? flow->sequence_by : "its stream");
		else if (dataset->kind == DATASET_KEYED && flow->kind == FLOW_ONCE)
			appendStringInfo(out, "flow %s: apply_changes by (%s), once, %s", flow->name,
							 names_join(dataset->keys),
							 flow->sequence_by ? psprintf("in the order of %s", flow->sequence_by) :
												 "before all other events");
		else if (flow->kind == FLOW_SNAPSHOT)
			appendStringInfo(out, "flow %s: compares a whole snapshot by (%s), at version %s",
							 flow->name, names_join(dataset->keys),
							 flow->sequence_by ? flow->sequence_by : "the time of the refresh");
		else
			appendStringInfo(out, "flow %s: append%s", flow->name,
							 flow->kind == FLOW_ONCE ? ", once" : "");
		explain_sources(out, plan->sources, is_for_owner ? flow : NULL);
	}
	if (dataset->adds_columns)
		appendStringInfoString(out, "\nadds the columns that its sources gain");
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		if (flow->stalled != NULL)
			appendStringInfo(out, "\nflow %s: stalled%s", flow->name,
							 is_for_owner ? psprintf(": %s", flow->stalled) : "");
	}
	if (dataset->has_history)
		appendStringInfo(out, "\nkeeps a history of (%s)", names_join(dataset->tracked_columns));
	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
		appendStringInfo(out, "\nexpects %s: %s", expectation->name, expectation->condition);
	role_leave(&saved);
	expiry_explain(out, dataset);
}

static void
explain_query(StringInfo out, const char *text)
{
	Query *query = syntax_analyze(text, NULL);
	List *streams = stream_find(query, NULL);
	SavedRole saved;

	if (streams != NIL)
	{
		(void) stream_demands(streams, GetUserId());
		appendStringInfoString(out, "method: ");
		if (stream_find_aggregation(query) == NIL)
			appendStringInfoString(out, "append");
		else
			appendStringInfo(out, "incremental\n%s", shape_describe(shape_take(query)));
		explain_sources(out, sources_of_query(query, streams), NULL);
		return;
	}
	role_enter(GetUserId(), role_current_settings(), &saved);
	view_explain(out, view_compile_query(query, 0, GetUserId()), NULL, GetUserId());
	role_leave(&saved);
}

Datum
dlt_explain(PG_FUNCTION_ARGS)
{
	const char *subject = arg_required_text(fcinfo, 0, "dataset");
	StringInfoData out;

	initStringInfo(&out);
	if (name_is_plain(subject))
		explain_dataset(&out, access_find(subject));
	else
		explain_query(&out, subject);
	PG_RETURN_TEXT_P(cstring_to_text(out.data));
}
