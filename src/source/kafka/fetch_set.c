/*
 * All that one refresh or job takes in from Kafka.
 *
 * Each topic has one fetch, however many flows read it, and each of those flows has a topic scan.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "source/kafka/fetch.h"
#include "source/kafka/rank.h"
#include "util/compat.h"

/* Its clients are closed with the current memory context at the latest. */
FetchSet *
fetch_set_create(bool is_continuous)
{
	FetchSet *fetch_set = palloc0(sizeof(FetchSet));

	fetch_set->context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt fetch set", ALLOCSET_DEFAULT_SIZES);
	fetch_set->is_continuous = is_continuous;
	return fetch_set;
}

static Fetch *
find_fetch(FetchSet *fetch_set, const KafkaServer *server, const char *topic, int32 dataset_id)
{
	ClientKind kind = fetch_set->is_continuous ? CLIENT_FOLLOWER : CLIENT_READER;
	Fetch *new;

	foreach_ptr(Fetch, fetch, fetch_set->fetches)
	{
		const Consumer *consumer = fetch->watermarks.consumer;

		if (client_is_for(consumer->client, server, kind) && strcmp(consumer->topic, topic) == 0)
			return fetch;
	}
	new = palloc0(sizeof(Fetch));
	new->fetch_set = fetch_set;
	new->started_at = GetCurrentTimestamp();
	new->watermarks.consumer = consumer_open(&fetch_set->clients, server, kind, topic, dataset_id);
	new->watermarks.count = consumer_count_partitions(new->watermarks.consumer, false);
	if (!fetch_set->is_continuous)
		topic_watermarks_fetch(&new->watermarks);
	fetch_set->fetches = lappend(fetch_set->fetches, new);
	return new;
}

/* Add every flow before any of them is run.  Its dataset is locked. */
void
fetch_set_add(FetchSet *fetch_set, const Dataset *dataset, const Flow *flow, List *calls,
			  bool starts_over)
{
	MemoryContext previous = MemoryContextSwitchTo(fetch_set->context);

	foreach_ptr(KafkaCall, call, calls)
	{
		const KafkaServer *server = kafka_server_get(call->server, dataset->owner);

		foreach_ptr(char, topic, call->topics)
		{
			Fetch *fetch = find_fetch(fetch_set, server, topic, dataset->id);
			TopicScan *scan = palloc(sizeof(TopicScan));

			*scan =
				(TopicScan){flow_offsets_load(dataset, flow, call, &fetch->watermarks, starts_over),
							foreach_current_index(call),
							palloc0(sizeof(PartitionScan) * fetch->watermarks.count), fetch};
			if (scan->flow_offsets->vanished >= 0 && !scan->flow_offsets->topic->is_of_sink)
				flow_offsets_refuse(
					scan->flow_offsets,
					psprintf("Partition %d no longer exists, so the topic was made anew.",
							 scan->flow_offsets->vanished));
			if (fetch->watermarks.count > 1 && rank_is_wanted(call))
			{
				fetch->orders_keys = true;
				fetch->has_grown |= scan->flow_offsets->has_grown;
			}
			fetch->scans = lappend(fetch->scans, scan);
			fetch->scans_left++;
		}
	}
	MemoryContextSwitchTo(previous);
}

List *
fetch_set_scans(const FetchSet *fetch_set, const Flow *flow)
{
	List *scans = NIL;

	foreach_ptr(Fetch, fetch, fetch_set->fetches)
	{
		foreach_ptr(TopicScan, scan, fetch->scans)
		{
			if (scan->flow_offsets->flow->id == flow->id)
				scans = lappend(scans, scan);
		}
	}
	return scans;
}

bool
fetch_set_has_more(const FetchSet *fetch_set)
{
	foreach_ptr(Fetch, fetch, fetch_set->fetches)
	{
		if (fetch->has_more)
			return true;
	}
	return false;
}

/* Call once every flow has been run. */
void
fetch_set_end(FetchSet *fetch_set)
{
	if (fetch_set->is_continuous)
	{
		foreach_ptr(Client, client, fetch_set->clients)
			client_park(client);
	}
	MemoryContextDelete(fetch_set->context);
}
