/*
 * Setting and checking a flow's offsets, other than by reading.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "source/kafka/flow_offsets.h"
#include "source/kafka/reporter.h"
#include "source/kafka/seek.h"
#include "util/compat.h"

/* The client is leased to the current memory context. */
TopicWatermarks *
kafka_open_watermarks(List **clients, const Dataset *dataset, const KafkaCall *call,
					  const char *topic, bool may_be_missing)
{
	TopicWatermarks *watermarks = palloc0(sizeof(TopicWatermarks));

	watermarks->consumer = consumer_open(clients, kafka_server_get(call->server, dataset->owner),
										 CLIENT_READER, topic, dataset->id);
	watermarks->count = consumer_count_partitions(watermarks->consumer, may_be_missing);
	topic_watermarks_fetch(watermarks);
	return watermarks;
}

void
kafka_close_clients(List *clients)
{
	foreach_ptr(Client, client, clients)
		client_close(client);
}

/* "Latest" is as of the definition, so that nothing sent before the first refresh is missed. */
void
kafka_pin_latest(const Dataset *dataset, const Flow *flow, List *calls)
{
	List *clients = NIL;

	foreach_ptr(KafkaCall, call, calls)
	{
		if (call->start != AT_LATEST)
			continue;
		foreach_ptr(char, topic, call->topics)
		{
			FlowOffsets *flow_offsets;

			if (offset_list(flow->id, topic) != NIL)
				continue;
			flow_offsets = flow_offsets_load(
				dataset, flow, call, kafka_open_watermarks(&clients, dataset, call, topic, true),
				false);
			for (int i = 0; i < flow_offsets->watermarks->count; i++)
			{
				KafkaOffset *offset = flow_offsets->partitions[i];

				if (offset != NULL)
					offset->first = offset->next = offset->furthest = offset->trusted = offset->end;
			}
			flow_offsets_save(flow_offsets);
		}
	}
	kafka_close_clients(clients);
}

static bool
is_made_anew(const FlowOffsets *flow_offsets)
{
	return flow_offsets->vanished >= 0 || flow_offsets_find_mismatch(flow_offsets, INT_MAX) != NULL;
}

/*
 * For each partition, whether it has a gap; or NULL if none has.  Those whose offsets have been
 * used again are put at their start, so that what they now hold outranks what was read.
 */
static bool *
find_gaps(FlowOffsets *flow_offsets)
{
	const TopicWatermarks *watermarks = flow_offsets->watermarks;
	bool *gaps = palloc0(sizeof(bool) * watermarks->count);
	bool *is_other = palloc0(sizeof(bool) * watermarks->count);
	bool is_anew = is_made_anew(flow_offsets);

	for (int i = 0; i < watermarks->count; i++)
	{
		const KafkaOffset *offset = flow_offsets->partitions[i];

		is_other[i] = is_anew || (offset != NULL && offset->furthest > watermarks->end[i]);
		gaps[i] = is_other[i] || flow_offsets_find_gap(flow_offsets, i) != NULL;
	}
	if (memchr(is_other, true, watermarks->count) != NULL)
		flow_offsets_start_anew(flow_offsets, is_other);
	return memchr(gaps, true, watermarks->count) != NULL ? gaps : NULL;
}

/* Go on from the start of each partition that has a gap, and return whether any had. */
bool
kafka_pass_gaps(FlowOffsets *flow_offsets)
{
	const bool *gaps = find_gaps(flow_offsets);

	if (gaps != NULL)
		flow_offsets_move(flow_offsets, AT_EARLIEST, gaps);
	return gaps != NULL;
}

/* Return a FlowOffsets for each of the flow's topics, or for only_topic unless that is NULL. */
List *
kafka_open_offsets(const Dataset *dataset, const Flow *flow, List *calls, const char *only_topic,
				   List **clients)
{
	List *offsets_list = NIL;

	foreach_ptr(KafkaCall, call, calls)
	{
		foreach_ptr(char, topic, call->topics)
		{
			if (only_topic == NULL || strcmp(topic, only_topic) == 0)
				offsets_list = lappend(
					offsets_list,
					flow_offsets_load(dataset, flow, call,
									  kafka_open_watermarks(clients, dataset, call, topic, false),
									  false));
		}
	}
	return offsets_list;
}

/*
 * Move the offsets to "to", and save them.  Going to the earliest offsets is how one gets past a
 * gap, and must not double the rows of the partitions that have none.  has_gap tells of one that
 * the caller has dealt with.  Returns how many partitions were moved.
 */
int
kafka_seek(List *offsets_list, int64 to, bool has_gap)
{
	List *gaps = NIL;
	int count = 0;

	foreach_ptr(FlowOffsets, flow_offsets, offsets_list)
	{
		gaps = lappend(gaps, find_gaps(flow_offsets));
		has_gap |= llast(gaps) != NULL;
	}
	foreach_ptr(FlowOffsets, flow_offsets, offsets_list)
	{
		const bool *which =
			to == AT_EARLIEST ? list_nth(gaps, foreach_current_index(flow_offsets)) : NULL;

		if (to == AT_EARLIEST && has_gap && which == NULL)
			continue;
		flow_offsets_move(flow_offsets, to, which);
		flow_offsets_save(flow_offsets);
		reporter_note_offsets(flow_offsets, false);
		for (int i = 0; i < flow_offsets->watermarks->count; i++)
			count += flow_offsets->partitions[i] != NULL && (which == NULL || which[i]);
	}
	return count;
}

static char *
find_loss(const FlowOffsets *flow_offsets)
{
	const TopicWatermarks *watermarks = flow_offsets->watermarks;
	bool is_lost = is_made_anew(flow_offsets);

	for (int i = 0; i < watermarks->count; i++)
	{
		const KafkaOffset *offset = flow_offsets->partitions[i];

		is_lost |=
			offset != NULL && offset->furthest > offset->first &&
			(Max(offset->first, 0) < watermarks->first[i] || offset->furthest > watermarks->end[i]);
	}
	return is_lost ? psprintf("Topic \"%s\" no longer holds all that was read from it.",
							  watermarks->consumer->topic) :
					 NULL;
}

/* What a full refresh would lose, as a sentence; or NULL. */
char *
kafka_find_loss(const Dataset *dataset, const Flow *flow, List *calls)
{
	List *clients = NIL;
	char *loss = NULL;

	foreach_ptr(FlowOffsets, flow_offsets, kafka_open_offsets(dataset, flow, calls, NULL, &clients))
	{
		if (loss == NULL)
			loss = find_loss(flow_offsets);
	}
	kafka_close_clients(clients);
	return loss;
}
