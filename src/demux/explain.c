/*
 * What dlt.explain says of feeds and sinks.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "catalog/sink.h"
#include "demux/explain.h"
#include "util/names.h"

static void
explain_route(StringInfo out, const Dataset *dataset, const Flow *flow, const ViewPlan *watch)
{
	const char *why = route_why_whole(watch);

	appendStringInfo(out, "route %s: by (%s)", flow->name, names_join(flow->keys));
	if (flow->store_column != NULL)
		appendStringInfo(out, ", to the store in %s", quote_identifier(flow->store_column));
	else if (dataset->kind == DATASET_FEED)
		appendStringInfoString(out, ", to every store");
	if (why != NULL)
		appendStringInfo(out, ", read whole, because %s", why);
	else
		appendStringInfoString(out, ", incremental");
}

/* Add the line for one flow of a feed or a sink.  A route's query is compiled in "watch". */
void
feed_explain(StringInfo out, const Dataset *dataset, const Flow *flow, const ViewPlan *watch)
{
	if (flow->kind == FLOW_STORES)
		appendStringInfo(out, "stores: %s", flow->query);
	else if (flow->kind == FLOW_PUBLISH)
	{
		const Sink *sink = sink_get(dataset->id);

		appendStringInfo(out, "publishes %s to %s on Kafka server %s", sink->format, sink->topic,
						 sink->server);
	}
	else
		explain_route(out, dataset, flow, watch);
}
