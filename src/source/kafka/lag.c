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

#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/event.h"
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

struct LagCache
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
	List *offsets_list = NIL;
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
			offsets_list = list_concat(
				offsets_list, kafka_open_offsets(dataset, flow, calls_of(flow), topic, &clients));
		role_leave(&saved);
	}
	if (offsets_list == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				flow_name || topic ? errmsg("%s has no such flow or topic", dataset->name) :
									 errmsg("%s reads nothing from Kafka", dataset->name),
				errhint("The view dlt.kafka_offsets lists what each dataset reads."));
	count = kafka_seek(offsets_list, to,
					   to == AT_EARLIEST && compaction_pass_gaps(dataset, offsets_list));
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
	LagCache *cache = arg;
	TopicWatermarks *new = palloc0(sizeof(TopicWatermarks));

	new->consumer =
		consumer_open(&cache->clients, kafka_server_get(cache->call->server, cache->dataset->owner),
					  CLIENT_METADATA, cache->topic, 0);
	foreach_ptr(TopicWatermarks, watermarks, cache->all_watermarks)
	{
		if (watermarks->consumer == new->consumer)
			cache->watermarks = watermarks;
	}
	if (cache->watermarks != NULL)
		return;
	new->count = consumer_count_partitions(new->consumer, true);
	topic_watermarks_fetch(new);
	cache->all_watermarks = lappend(cache->all_watermarks, cache->watermarks = new);
}

/* Set cache->watermarks, or leave it NULL if the brokers do not answer. */
static void
find_watermarks(LagCache *cache)
{
	MemoryContext previous;
	ErrorData *error;

	cache->watermarks = NULL;
	if (strings_contain(cache->unreachable, cache->call->server))
		return;
	previous = MemoryContextSwitchTo(cache->context);
	error = attempt_anything(ask_brokers, cache);
	if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(error);
	if (error != NULL)
		cache->unreachable = lappend(cache->unreachable, pstrdup(cache->call->server));
	MemoryContextSwitchTo(previous);
}

/* A partition that is yet to be read has no position, and lags by all that it holds. */
static void
put_partition(LagCache *cache, const Flow *flow, int32 partition, const KafkaOffset *offset)
{
	const TopicWatermarks *watermarks = cache->watermarks;
	bool is_live = watermarks != NULL && partition < watermarks->count;
	int64 next = is_live ? watermarks->first[partition] : 0;
	int64 end = offset ? offset->end : 0;

	if (offset != NULL)
		next = offset->next;
	if (is_live)
		end = watermarks->end[partition];

	if (!kafka_call_takes(cache->call, partition))
		return;
	if (cache->result == NULL)
	{
		/* A position past the end is no sign that all has been read, but of another topic. */
		cache->lag.messages += Max(end - next, 0);
		cache->lag.is_live &= is_live && next <= end;
		return;
	}
	tuplestore_putvalues(
		cache->result->setResult, cache->result->setDesc,
		(Datum[]){CStringGetTextDatum(cache->dataset->name), CStringGetTextDatum(flow->name),
				  CStringGetTextDatum(cache->call->server), CStringGetTextDatum(cache->topic),
				  Int32GetDatum(partition), Int64GetDatum(next), Int64GetDatum(end),
				  Int64GetDatum(Max(end - next, 0)), BoolGetDatum(is_live)},
		(bool[9]){[5] = offset == NULL});
}

static void
put_topic(LagCache *cache, const Flow *flow)
{
	int32 partition = 0;
	int count;

	find_watermarks(cache);
	count = cache->watermarks ? cache->watermarks->count : 0;
	cache->lag.is_live &= count > 0;
	foreach_ptr(KafkaOffset, offset, offset_list(flow->id, cache->topic))
	{
		for (; partition < Min(offset->partition, count); partition++)
			put_partition(cache, flow, partition, NULL);
		put_partition(cache, flow, offset->partition, offset);
		partition = offset->partition + 1;
	}
	for (; partition < count; partition++)
		put_partition(cache, flow, partition, NULL);
}

/* The caller acts as the dataset's owner. */
static void
put_flow(LagCache *cache, const Flow *flow, List *calls)
{
	guc_override("dlt.kafka_timeout", psprintf("%d", Min(dlt_kafka_timeout, VIEW_TIMEOUT_MS)));
	foreach_ptr(KafkaCall, call, calls)
	{
		foreach_ptr(char, topic, call->topics)
		{
			cache->call = call;
			cache->topic = topic;
			put_topic(cache, flow);
		}
	}
}

/* Create a cache, whose connections are closed with the memory context. */
LagCache *
lag_cache_create(MemoryContext context)
{
	LagCache *cache = MemoryContextAllocZero(context, sizeof(LagCache));

	cache->context = context;
	return cache;
}

/* The calls are the flow's streams of topics.  The caller acts as the dataset's owner. */
TopicLag
lag_find(LagCache *cache, const Dataset *dataset, const Flow *flow, List *calls)
{
	cache->dataset = dataset;
	cache->lag = (TopicLag){.is_live = true};
	put_flow(cache, flow, calls);
	return cache->lag;
}

Datum
dlt_kafka_offsets(PG_FUNCTION_ARGS)
{
	LagCache cache = {CurrentMemoryContext, (ReturnSetInfo *) fcinfo->resultinfo};

	InitMaterializedSRF(fcinfo, 0);
	foreach_ptr(Flow, flow, flow_all())
	{
		SavedRole saved;

		cache.dataset = flow->topics != NIL ? dataset_by_id(flow->dataset_id) : NULL;
		if (cache.dataset == NULL || !relation_is_owned(cache.dataset->relid))
			continue;
		role_enter(cache.dataset->owner, flow->settings, &saved);
		put_flow(&cache, flow, calls_of(flow));
		role_leave(&saved);
	}
	kafka_close_clients(cache.clients);
	return (Datum) 0;
}
