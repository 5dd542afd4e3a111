/*
 * dlt.explain().
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "catalog/expectation.h"
#include "catalog/sink.h"
#include "demux/feed.h"
#include "format/file/decoder.h"
#include "ivm/plan/explain.h"
#include "pipeline/access.h"
#include "pipeline/plan.h"
#include "source/files/conventions.h"
#include "source/kafka/call.h"
#include "source/stream.h"
#include "source/syntax.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "write/partition.h"

CHECKED_FUNCTION_INFO_V1(dlt_explain);

static void
explain_schema(StringInfo out, TupleDesc desc, int count)
{
	appendStringInfoString(out, "\n  schema:");
	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		appendStringInfo(out, "%s %s %s", i > 0 ? "," : "",
						 quote_identifier(NameStr(column->attname)),
						 format_type_with_typemod(column->atttypid, column->atttypmod));
	}
}

/* The flow is NULL if what it has settled is not to be shown. */
static void
explain_files(StringInfo out, const FileCall *call, const Flow *flow)
{
	appendStringInfo(out, "\n  reads %s files of %s", call->is_stream ? "new" : "all", call->path);
	if (flow != NULL)
		conventions_explain(out, flow, call);
	explain_schema(out, call->desc, call->desc->natts - FILE_COLUMNS);
}

static void
explain_streams(StringInfo out, List *streams, const Flow *flow)
{
	const char *const modes[] = {[STREAM_INSERTS] = "new rows",
								 [STREAM_SKIP_CHANGES] = "new rows, skipping changes,",
								 [STREAM_CHANGES] = "all changes"};

	foreach_ptr(Stream, stream, streams)
	{
		if (!stream_is_call(stream))
			appendStringInfo(out, "\n  reads %s of %s", modes[stream->mode],
							 relation_name(stream->relid));
	}
	foreach_ptr(FileCall, call, stream_file_calls(streams))
		explain_files(out, call, flow);
	foreach_ptr(KafkaCall, call, stream_kafka_calls(streams))
	{
		appendStringInfo(out, "\n  reads new messages of %s on Kafka server %s",
						 strings_join(call->topics, ", "), call->server);
		explain_schema(out, call->desc, message_check_columns(call->desc, &call->message));
	}
}

static void
explain_delivery(StringInfo out, const Dataset *dataset, const FlowPlan *plan)
{
	const Flow *flow = plan->flow;
	const char *why = flow->kind == FLOW_ROUTE ? route_why_whole(plan->watch) : NULL;
	const Sink *sink = sink_get(dataset->id);

	if (flow->kind == FLOW_STORES)
		appendStringInfo(out, "stores: %s", flow->query);
	else if (flow->kind == FLOW_PUBLISH)
		appendStringInfo(out, "publishes %s to %s on Kafka server %s", sink->format, sink->topic,
						 sink->server);
	else
		appendStringInfo(out, "route %s: by (%s)%s%s, %s%s", flow->name, names_join(flow->keys),
						 flow->store_column			   ? ", to the store in " :
						 dataset->kind == DATASET_FEED ? ", to every store" :
														 "",
						 flow->store_column ? quote_identifier(flow->store_column) : "",
						 why ? "read whole, because " : "incremental", why ? why : "");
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
			explain_delivery(out, dataset, plan);
		else if (flow->kind == FLOW_APPLY_CHANGES)
			appendStringInfo(out, "flow %s: apply_changes by (%s), in the order of %s", flow->name,
							 names_join(dataset->keys),
							 flow->sequence_by ? flow->sequence_by : "its stream");
		else if (flow->kind == FLOW_SNAPSHOT)
			appendStringInfo(out, "flow %s: compares a whole snapshot by (%s), at version %s",
							 flow->name, names_join(dataset->keys),
							 flow->sequence_by ? flow->sequence_by : "the time of the refresh");
		else
			appendStringInfo(out, "flow %s: append%s", flow->name,
							 flow->kind == FLOW_ONCE ? ", once" : "");
		explain_streams(out, plan->streams, is_for_owner ? flow : NULL);
		foreach_ptr(FileCall, call, plan->files)
		{
			if (!call->is_stream)
				explain_files(out, call, is_for_owner ? flow : NULL);
		}
	}
	if (dataset->has_history)
		appendStringInfo(out, "\nkeeps a history of (%s)", names_join(dataset->tracked_columns));
	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
		appendStringInfo(out, "\nexpects %s: %s", expectation->name, expectation->condition);
	role_leave(&saved);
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
		appendStringInfoString(out, "method: append");
		explain_streams(out, streams, NULL);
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
