/*
 * dlt.seek(), and how far flows are behind in Kafka, for dlt.kafka_offsets and dlt.datasets.
 *
 * Lag is counted to a partition's very end, so it includes what waits behind an open transaction.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "catalog/definition.h"
#include "catalog/event.h"
#include "pipeline/access.h"
#include "shmem/wake.h"
#include "source/kafka/compaction.h"
#include "source/kafka/flow_offsets.h"
#include "source/kafka/lag.h"
#include "source/kafka/seek.h"
#include "source/source.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/settings.h"

/* A view waits no longer than this for a server. */
#define VIEW_TIMEOUT_MS 2000

struct Survey
{
	MemoryContext context; /* that the clients are leased to */
	ReturnSetInfo *result; /* for a row for each partition; or NULL, to add them up in lag */
	TopicLag lag;
	List *clients;
	List *unreachable; /* the names of servers */
	List *all_watermarks;

	/* The topic that is being asked about. */
	const Dataset *dataset;
	const KafkaCall *call;
	const char *topic;
	TopicWatermarks *watermarks;
};

CHECKED_FUNCTION_INFO_V1(dlt_seek);
CHECKED_FUNCTION_INFO_V1(dlt_kafka_offsets);

/* The caller acts as the owner. */
static List *
calls_of(const Flow *flow)
{
	return flow->topics != NIL ?
			   sources_find_calls(&kafka_source, definition_load(flow->definition)) :
			   NIL;
}

Datum
dlt_seek(PG_FUNCTION_ARGS)
{
	const char *position = arg_required_text(fcinfo, 1, "to_position");
	const char *flow_name = arg_label(fcinfo, 2, "flow");
	const char *topic = arg_text(fcinfo, 3);
	int64 to = kafka_parse_start("to_position", position);
	List *all_offsets = NIL;
	List *clients = NIL;
	Dataset *dataset;
	int count;

	access_begin("seek");
	dataset = access_open(arg_required_text(fcinfo, 0, "target"));
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		SavedRole saved;

		role_enter(dataset->owner, flow->settings, &saved);
		if (flow_name == NULL || strcmp(flow->name, flow_name) == 0)
			all_offsets = list_concat(
				all_offsets, kafka_open_offsets(dataset, flow, calls_of(flow), topic, &clients));
		role_leave(&saved);
	}
	if (all_offsets == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				flow_name || topic ? errmsg("%s has no such flow or topic", dataset->name) :
									 errmsg("%s reads nothing from Kafka", dataset->name),
				errhint("The view dlt.kafka_offsets lists what each dataset reads."));
	count = kafka_seek(all_offsets, to,
					   to == AT_EARLIEST && compaction_pass_gaps(dataset, all_offsets));
	kafka_close_clients(clients);
	dataset_save(dataset);
	event_add(NULL, dataset, "warning", "seek",
			  psprintf("partitions moved to %s: %d", position, count), NULL);
	wake_for_source(dataset->id);
	PG_RETURN_INT32(count);
}

static void
ask_brokers(void *arg)
{
	Survey *survey = arg;
	TopicWatermarks *new = palloc0(sizeof(TopicWatermarks));

	new->consumer = consumer_open(&survey->clients,
								  kafka_server_get(survey->call->server, survey->dataset->owner),
								  CLIENT_SURVEYOR, survey->topic, 0);
	foreach_ptr(TopicWatermarks, watermarks, survey->all_watermarks)
	{
		if (watermarks->consumer == new->consumer)
			survey->watermarks = watermarks;
	}
	if (survey->watermarks != NULL)
		return;
	new->count = consumer_count_partitions(new->consumer, true);
	topic_watermarks_fetch(new);
	survey->all_watermarks = lappend(survey->all_watermarks, survey->watermarks = new);
}

/* Leaves survey->watermarks NULL if the brokers do not tell. */
static void
find_watermarks(Survey *survey)
{
	MemoryContext previous;
	ErrorData *error;

	survey->watermarks = NULL;
	if (strings_contain(survey->unreachable, survey->call->server))
		return;
	previous = MemoryContextSwitchTo(survey->context);
	error = attempt_anything(ask_brokers, survey);
	if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(error);
	if (error != NULL)
		survey->unreachable = lappend(survey->unreachable, pstrdup(survey->call->server));
	MemoryContextSwitchTo(previous);
}

/* A partition that is yet to be read has no position, and lags by all that it holds. */
static void
put_partition(Survey *survey, const Flow *flow, int32 partition, const KafkaOffset *offset)
{
	const TopicWatermarks *watermarks = survey->watermarks;
	bool is_live = watermarks != NULL && partition < watermarks->count;
	int64 next = offset ? offset->next : is_live ? watermarks->first[partition] : 0;
	int64 end = is_live ? watermarks->end[partition] : offset ? offset->end : 0;

	if (!kafka_call_takes(survey->call, partition))
		return;
	if (survey->result == NULL)
	{
		/* A position past the end is no sign that all has been read, but of another topic. */
		survey->lag.messages += Max(end - next, 0);
		survey->lag.is_live &= is_live && next <= end;
		return;
	}
	tuplestore_putvalues(
		survey->result->setResult, survey->result->setDesc,
		(Datum[]){CStringGetTextDatum(survey->dataset->name), CStringGetTextDatum(flow->name),
				  CStringGetTextDatum(survey->call->server), CStringGetTextDatum(survey->topic),
				  Int32GetDatum(partition), Int64GetDatum(next), Int64GetDatum(end),
				  Int64GetDatum(Max(end - next, 0)), BoolGetDatum(is_live)},
		(bool[9]){[5] = offset == NULL});
}

static void
put_topic(Survey *survey, const Flow *flow)
{
	int32 partition = 0;
	int count;

	find_watermarks(survey);
	count = survey->watermarks ? survey->watermarks->count : 0;
	survey->lag.is_live &= count > 0;
	foreach_ptr(KafkaOffset, offset, offset_list(flow->id, survey->topic))
	{
		for (; partition < Min(offset->partition, count); partition++)
			put_partition(survey, flow, partition, NULL);
		put_partition(survey, flow, offset->partition, offset);
		partition = offset->partition + 1;
	}
	for (; partition < count; partition++)
		put_partition(survey, flow, partition, NULL);
}

/* The caller acts as the dataset's owner. */
static void
put_flow(Survey *survey, const Flow *flow, List *calls)
{
	guc_override("dlt.kafka_timeout", psprintf("%d", Min(dlt_kafka_timeout, VIEW_TIMEOUT_MS)));
	foreach_ptr(KafkaCall, call, calls)
	{
		foreach_ptr(char, topic, call->topics)
		{
			survey->call = call;
			survey->topic = topic;
			put_topic(survey, flow);
		}
	}
}

/* Its connections are closed with the memory context. */
Survey *
lag_begin_survey(MemoryContext context)
{
	Survey *survey = MemoryContextAllocZero(context, sizeof(Survey));

	survey->context = context;
	return survey;
}

/* The calls are the flow's streams of topics.  The caller acts as the dataset's owner. */
TopicLag
lag_find(Survey *survey, const Dataset *dataset, const Flow *flow, List *calls)
{
	survey->dataset = dataset;
	survey->lag = (TopicLag){.is_live = true};
	put_flow(survey, flow, calls);
	return survey->lag;
}

Datum
dlt_kafka_offsets(PG_FUNCTION_ARGS)
{
	Survey survey = {CurrentMemoryContext, (ReturnSetInfo *) fcinfo->resultinfo};

	InitMaterializedSRF(fcinfo, 0);
	foreach_ptr(Flow, flow, flow_all())
	{
		SavedRole saved;

		survey.dataset = flow->topics != NIL ? dataset_by_id(flow->dataset_id) : NULL;
		if (survey.dataset == NULL || !relation_is_owned(survey.dataset->relid))
			continue;
		role_enter(survey.dataset->owner, flow->settings, &saved);
		put_flow(&survey, flow, calls_of(flow));
		role_leave(&saved);
	}
	kafka_close_clients(survey.clients);
	return (Datum) 0;
}
