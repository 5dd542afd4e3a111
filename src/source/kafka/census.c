/*
 * A "census": reading all that a topic holds now, to compare it with what a flow has read.
 *
 * Compaction moves neither end of a partition, and no request tells how far it has come.  It leaves
 * offsets without a message, but so do transactions.  So a flow counts the messages that it reads.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "source/kafka/census.h"
#include "source/kafka/seek.h"

/* Of one partition. */
typedef struct Count
{
	int64 read;		 /* messages between the offsets first and furthest */
	int64 untrusted; /* and those from trusted on */
	bool is_done;
} Count;

static void
count_message(const KafkaOffset *offset, const Message *message, Count *count)
{
	count->read += message->offset < offset->furthest;
	count->untrusted += message->offset >= offset->trusted;
}

static Count *
scan(const FlowOffsets *flow_offsets, const TopicWatermarks *watermarks, CensusCallback callback,
	 void *arg)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	Count *counts = palloc0(sizeof(Count) * watermarks->count);
	int64 *starts = palloc(sizeof(int64) * watermarks->count);
	Consumer *consumer = watermarks->consumer;
	RetryState retry = {0};
	int left = 0;

	for (int i = 0; i < watermarks->count; i++)
	{
		const KafkaOffset *offset =
			i < flow_offsets->watermarks->count ? flow_offsets->partitions[i] : NULL;

		starts[i] = offset ? Max(offset->first, watermarks->first[i]) : NO_OFFSET;
		if (starts[i] >= watermarks->end[i])
			starts[i] = NO_OFFSET;
		left += starts[i] != NO_OFFSET;
	}
	consumer_start(consumer, watermarks->count, starts);
	while (left > 0)
	{
		ConsumerResult result = consumer_next(consumer);
		const Message *message = &consumer->message;
		int32 i = message->partition;

		CHECK_FOR_INTERRUPTS();
		if (result == CONSUMER_EMPTY)
		{
			consumer_wait(consumer, &retry);
			continue;
		}
		retry = (RetryState){0};
		if (counts[i].is_done)
			continue;
		if (result == CONSUMER_MESSAGE && message->offset < watermarks->end[i])
			count_message(flow_offsets->partitions[i], message, &counts[i]);
		if (result == CONSUMER_MESSAGE && callback != NULL)
		{
			MemoryContext previous = MemoryContextSwitchTo(row_context);

			callback(message, message->offset < flow_offsets->partitions[i]->next, arg);
			MemoryContextSwitchTo(previous);
			MemoryContextReset(row_context);
		}
		counts[i].is_done = result == CONSUMER_LOST || consumer->next[i] >= watermarks->end[i];
		left -= counts[i].is_done;
	}
	consumer_stop(consumer);
	MemoryContextDelete(row_context);
	return counts;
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
