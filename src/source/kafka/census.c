/*
 * A "census": reading all that a topic holds now, to compare it with what a flow has read.
 *
 * Compaction moves neither end of a partition, and no request tells how far it has come.  It leaves
 * offsets without a message, but so do transactions.  So a flow counts the messages that it reads.
 */
#include "postgres.h"

#include "kafka/ranges.h"
#include "source/kafka/census.h"
#include "source/kafka/seek.h"

/* Of one partition. */
typedef struct Count
{
	int64 read;		 /* messages between the offsets first and furthest */
	int64 untrusted; /* and those from trusted on */
} Count;

typedef struct Counting
{
	const FlowOffsets *flow_offsets;
	const TopicWatermarks *watermarks;
	Count *counts;
	CensusCallback callback;
	void *arg;
} Counting;

static void
count_message(const Message *message, void *arg)
{
	const Counting *counting = arg;
	const KafkaOffset *offset = counting->flow_offsets->partitions[message->partition];
	Count *count = &counting->counts[message->partition];

	if (message->offset < counting->watermarks->end[message->partition])
	{
		count->read += message->offset < offset->furthest;
		count->untrusted += message->offset >= offset->trusted;
	}
	if (counting->callback != NULL)
		counting->callback(message, message->offset < offset->next, counting->arg);
}

static Count *
scan(const FlowOffsets *flow_offsets, const TopicWatermarks *watermarks, CensusCallback callback,
	 void *arg)
{
	Counting counting = {flow_offsets, watermarks, palloc0(sizeof(Count) * watermarks->count),
						 callback, arg};
	int64 *starts = palloc(sizeof(int64) * watermarks->count);

	for (int i = 0; i < watermarks->count; i++)
	{
		const KafkaOffset *offset =
			i < flow_offsets->watermarks->count ? flow_offsets->partitions[i] : NULL;

		starts[i] = offset ? Max(offset->first, watermarks->first[i]) : NO_OFFSET;
	}
	ranges_read(watermarks->consumer, watermarks->count, starts, watermarks->end, count_message,
				&counting);
	return counting.counts;
}

/* Read the topic over a connection of its own, passing each message to the callback, if any. */
Census
census_take(const FlowOffsets *flow_offsets, CensusCallback callback, void *arg)
{
	List *clients = NIL;
	const TopicWatermarks *watermarks = kafka_open_watermarks(
		&clients, flow_offsets->dataset, flow_offsets->call, flow_offsets->topic->name, false);
	const Count *counts = scan(flow_offsets, watermarks, callback, arg);
	Census census = {0};

	for (int i = 0; i < Min(watermarks->count, flow_offsets->watermarks->count); i++)
	{
		const KafkaOffset *offset = flow_offsets->partitions[i];

		if (offset == NULL)
			continue;
		if (offset->first == IN_FORMER_TOPIC)
			census.is_thinned = true;
		else if (offset->message_count != UNCOUNTED)
			census.is_thinned |= counts[i].read < offset->message_count;
		else if (counts[i].read < offset->furthest - offset->first)
			census.is_thinned |= consumer_find_cleanup(watermarks->consumer)->is_compacted;
		census.has_holes |= counts[i].untrusted < watermarks->end[i] - offset->trusted;
	}
	kafka_close_clients(clients);
	return census;
}
