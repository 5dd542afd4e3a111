/*
 * Defining and dropping sinks.
 *
 * A sink is a dataset, so that it has a place in the graph, an owner and a lock.  Its table is its
 * outbox if it has keys, and otherwise stays empty.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/sink_topic.h"
#include "define/common.h"
#include "define/drop.h"
#include "define/feeds.h"
#include "define/guard.h"
#include "demux/claim.h"
#include "demux/publish.h"
#include "demux/table.h"
#include "demux/topics.h"
#include "pipeline/membership.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/protect.h"
#include "util/relation.h"
#include "util/retry.h"
#include "util/role.h"

#define PUBLISH_FLOW "(publish)"

enum
{
	ARG_NAME,
	ARG_SOURCE,
	ARG_SERVER,
	ARG_TOPIC,
	ARG_FORMAT,
	ARG_KEYS,
	ARG_RECORD,
	ARG_COPIES,
	ARG_SHARED_TOPIC,
	ARG_TOPIC_CONFIG,
	ARG_SUBJECT_STRATEGY,
	ARG_COMMENT,
	ARG_PIPELINE
};

CHECKED_FUNCTION_INFO_V1(dlt_create_kafka_sink);
CHECKED_FUNCTION_INFO_V1(dlt_drop_sink);

static char *
parse_format(const char *text)
{
	const FormatRoutine *format = format_by_name(text);

	if (format == NULL || !format_is_for_sinks(format))
		ereport(ERROR,
				errcode(format != NULL && format_has_message_fields(format) ?
							ERRCODE_FEATURE_NOT_SUPPORTED :
							ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a sink cannot write format \"%s\"", text),
				errhint("Use %s.", format_list_names(format_is_for_sinks)));
	return pstrdup(format->name);
}

static char *
parse_strategy(const char *text)
{
	static char *const names[][2] = {{SUBJECT_BY_RECORD, "record"},
									 {SUBJECT_BY_TOPIC, "topic"},
									 {SUBJECT_BY_BOTH, "topic_record"}};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (pg_strcasecmp(text, names[i][0]) == 0 || pg_strcasecmp(text, names[i][1]) == 0)
			return names[i][0];
	}
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("unrecognized subject strategy \"%s\"", text),
		errhint("Use '" SUBJECT_BY_RECORD "', '" SUBJECT_BY_TOPIC "' or '" SUBJECT_BY_BOTH "'."));
	return NULL;
}

/* topic_config as a list of names and values in turn. */
static List *
parse_config(Jsonb *config)
{
	JsonbIterator *iterator = JsonbIteratorInit(&config->root);
	JsonbIteratorToken token;
	List *texts = NIL;
	JsonbValue value;

	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token == WJB_BEGIN_ARRAY ||
			(token == WJB_VALUE && (value.type == jbvNull || !IsAJsonbScalar(&value))))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("topic_config must be an object of strings and numbers"),
					errhint("Give it as in '{\"partitions\": 3, \"replication.factor\": 3}'."));
		if (token == WJB_KEY || token == WJB_VALUE)
			texts = lappend(texts, value.type == jbvString ?
									   pnstrdup(value.val.string.val, value.val.string.len) :
									   JsonbToCString(NULL, &JsonbValueToJsonb(&value)->root, 0));
	}
	return texts;
}

static void
take_text(FunctionCallInfo fcinfo, int number, char **option, const char *name_if_required)
{
	if (*option == NULL && name_if_required != NULL)
		arg_require(fcinfo, number, name_if_required);
	*option = PG_ARGISNULL(number) ? *option : arg_text(fcinfo, number);
}

static void
read_options(FunctionCallInfo fcinfo, Sink *sink)
{
	take_text(fcinfo, ARG_SERVER, &sink->server, "server");
	take_text(fcinfo, ARG_TOPIC, &sink->topic, "topic");
	take_text(fcinfo, ARG_FORMAT, &sink->format, NULL);
	take_text(fcinfo, ARG_SUBJECT_STRATEGY, &sink->subject_strategy, NULL);
	sink->format = parse_format(sink->format ? sink->format : "json");
	sink->subject_strategy =
		parse_strategy(sink->subject_strategy ? sink->subject_strategy : SUBJECT_BY_RECORD);
	if (!PG_ARGISNULL(ARG_COPIES))
	{
		sink->copies = PG_GETARG_INT32(ARG_COPIES);
		if (sink->copies == 0)
			sink->shared_topic = NULL;
	}
	take_text(fcinfo, ARG_SHARED_TOPIC, &sink->shared_topic, NULL);
	if (!PG_ARGISNULL(ARG_TOPIC_CONFIG))
		sink->topic_config = parse_config(PG_GETARG_JSONB_P(ARG_TOPIC_CONFIG));
}

/*
 * Store the sink's options, and return whether they have changed.  After a change of server or
 * format, or to or from shared topics, everything is sent again.
 */
static bool
set_options(FunctionCallInfo fcinfo, const Dataset *dataset, bool is_of_feed)
{
	const Sink *old = sink_get(dataset->id);
	Sink sink = *old;
	const KafkaServer *server;

	read_options(fcinfo, &sink);
	topics_check(&sink, is_of_feed);
	server = kafka_server_get(sink.server, dataset->owner);
	registry_require(server, message_format_by_name(sink.format));
	if (old->server == NULL)
		claim_adopt(&sink);
	else if (!string_equal(old->server, sink.server))
		sink_topic_forget(dataset->id, NULL);
	if (!string_equal(old->server, sink.server) || !string_equal(old->format, sink.format) ||
		(old->copies == 0) != (sink.copies == 0))
		sink_start_over(&sink);
	else if (old->copies != sink.copies || !string_equal(old->topic, sink.topic) ||
			 !string_equal(old->shared_topic, sink.shared_topic) ||
			 !string_equal(old->subject_strategy, sink.subject_strategy) ||
			 !strings_equal(old->topic_config, sink.topic_config))
		sink_save(&sink);
	else
		return false;
	return true;
}

/* A sink with keys has one route, into its outbox.  Returns whether that has changed. */
static bool
set_route(FunctionCallInfo fcinfo, const Dataset *dataset, Oid source)
{
	Flow route = {.name = arg_text(fcinfo, ARG_RECORD),
				  .keys = arg_strings(fcinfo, ARG_KEYS, "keys")};

	foreach_ptr(Flow, old, flow_list(dataset->id))
	{
		if (old->kind != FLOW_ROUTE)
			continue;
		route.name = route.name ? route.name : old->name;
		route.keys = PG_ARGISNULL(ARG_KEYS) ? old->keys : route.keys;
		if (strcmp(route.name, old->name) != 0)
			route_drop(dataset, old);
	}
	route.name = route.name ? route.name : relation_name(source);
	return route_set(dataset, &route, source);
}

/* Lock a sink, or create its table.  A bare name is looked up in the source's schema. */
static Dataset *
open_sink(const char *text, Oid source, bool *is_new)
{
	RangeVar *name = name_to_range_var(text);
	Dataset *dataset;
	const Flow *flow;

	if (name->schemaname == NULL)
		name->schemaname = get_namespace_name(get_rel_namespace(source));
	dataset = define_find(name);
	*is_new = dataset == NULL;
	if (*is_new)
		return define_create_table(name, DATASET_SINK, FEED_TABLE);
	dataset = access_lock(dataset);
	access_require_kind(dataset, DATASET_SINK);
	flow = flow_by_name(dataset->id, PUBLISH_FLOW);
	if (!list_member_oid(definition_relations(internal_relation(flow->definition)), source))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot give sink %s another source", dataset->name),
				errhint("Drop it with dlt.drop_sink, and define it again."));
	return dataset;
}

Datum
dlt_create_kafka_sink(PG_FUNCTION_ARGS)
{
	char *pipeline = arg_label(fcinfo, ARG_PIPELINE, "pipeline");
	Flow flow = {.name = PUBLISH_FLOW, .kind = FLOW_PUBLISH};
	const Dataset *upstream;
	Dataset *dataset;
	SavedRole saved;
	bool has_changed;
	bool is_of_feed;
	bool is_new;
	Oid source;

	RETRY_WHEN_LOCKED_OUT(fcinfo);
	access_begin("create_kafka_sink");
	drop_dangling_datasets();
	source = delivery_find_source(arg_required_text(fcinfo, ARG_SOURCE, "source"));
	upstream = dataset_by_relid(source);
	is_of_feed = upstream != NULL && upstream->kind == DATASET_FEED;
	if (is_of_feed && (!PG_ARGISNULL(ARG_KEYS) || !PG_ARGISNULL(ARG_RECORD)))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a sink of a feed takes no keys or record"),
				errhint("Its routes have those."));
	dataset = open_sink(arg_required_text(fcinfo, ARG_NAME, "name"), source, &is_new);
	if (is_new && pipeline == NULL && upstream != NULL &&
		membership_is_open(dataset_pipeline(upstream), dataset))
		pipeline = dataset_pipeline(upstream);
	else
		membership_check_definition(dataset, is_new, pipeline);

	role_enter(dataset->owner, role_current_settings(), &saved);
	if (is_new)
	{
		feed_table_prepare(dataset);
		guard_set(dataset);
		protect_from_readers(dataset->relid);
		flow.query = psprintf("SELECT FROM %s", relation_name(source));
		(void) delivery_set_flow(dataset, &flow, query_parse(flow.query, NULL));
	}
	has_changed = define_label(dataset, arg_text(fcinfo, ARG_COMMENT), pipeline);
	has_changed |= set_options(fcinfo, dataset, is_of_feed);
	if (!is_of_feed)
		has_changed |= set_route(fcinfo, dataset, source);
	if (has_changed)
		delivery_settle(dataset, is_new, "its definition was changed");
	role_leave(&saved);
	PG_RETURN_OID(dataset->relid);
}

Datum
dlt_drop_sink(PG_FUNCTION_ARGS)
{
	RETRY_WHEN_LOCKED_OUT(fcinfo);
	access_begin("drop_sink");
	drop_and_record(access_open_sink(arg_required_text(fcinfo, 0, "name")), false);
	PG_RETURN_VOID();
}
