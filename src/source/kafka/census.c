/*
 * Reading all that a topic holds now, to compare it with what a flow has read.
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
scan(const Bookmark *bookmark, const Extent *extent, CensusTaker taker, void *arg)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	Count *counts = palloc0(sizeof(Count) * extent->count);
	int64 *starts = palloc(sizeof(int64) * extent->count);
	Tap *tap = extent->tap;
	Patience patience = {0};
	int left = 0;

	for (int i = 0; i < extent->count; i++)
	{
		const KafkaOffset *offset = i < bookmark->extent->count ? bookmark->offsets[i] : NULL;

		starts[i] = offset ? Max(offset->first, extent->first[i]) : NO_OFFSET;
		if (starts[i] >= extent->end[i])
			starts[i] = NO_OFFSET;
		left += starts[i] != NO_OFFSET;
	}
	tap_start(tap, extent->count, starts);
	while (left > 0)
	{
		TapResult result = tap_next(tap);
		const Message *message = &tap->message;
		int32 i = message->partition;

		CHECK_FOR_INTERRUPTS();
		if (result == TAP_EMPTY)
		{
			tap_wait(tap, &patience);
			continue;
		}
		patience = (Patience){0};
		if (counts[i].is_done)
			continue;
		if (result == TAP_MESSAGE && message->offset < extent->end[i])
			count_message(bookmark->offsets[i], message, &counts[i]);
		if (result == TAP_MESSAGE && taker != NULL)
		{
			MemoryContext previous = MemoryContextSwitchTo(row_context);

			taker(message, message->offset < bookmark->offsets[i]->next, arg);
			MemoryContextSwitchTo(previous);
			MemoryContextReset(row_context);
		}
		counts[i].is_done = result == TAP_LOST || tap->next[i] >= extent->end[i];
		left -= counts[i].is_done;
	}
	tap_stop(tap);
	MemoryContextDelete(row_context);
	return counts;
}

/* This uses a connection of its own.  The taker may be NULL. */
Census
census_take(const Bookmark *bookmark, CensusTaker taker, void *arg)
{
	List *clients = NIL;
	const Extent *extent = kafka_open_extent(&clients, bookmark->dataset, bookmark->call,
											 bookmark->topic->name, false);
	const Count *counts = scan(bookmark, extent, taker, arg);
	Census census = {0};

	for (int i = 0; i < Min(extent->count, bookmark->extent->count); i++)
	{
		const KafkaOffset *offset = bookmark->offsets[i];

		if (offset == NULL)
			continue;
		if (offset->first == IN_FORMER_TOPIC)
			census.is_thinned = true;
		else if (offset->message_count != UNCOUNTED)
			census.is_thinned |= counts[i].read < offset->message_count;
		else if (counts[i].read < offset->furthest - offset->first)
			census.is_thinned |= tap_find_cleanup(extent->tap)->is_compacted;
		census.has_holes |= counts[i].untrusted < extent->end[i] - offset->trusted;
	}
	kafka_close_clients(clients);
	return census;
}
