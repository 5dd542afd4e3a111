/*
 * Reading a range of offsets in each partition of a topic.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "kafka/ranges.h"

/*
 * Pass the messages from each partition's start to its end to the callback, in a memory context
 * that is reset after each.  It may also get the first message past the end.  A partition is left
 * out if its start is NO_OFFSET, and given up if retention overtakes the reading.
 */
void
ranges_read(Consumer *consumer, int count, const int64 *starts, const int64 *ends,
			RangeCallback callback, void *arg)
{
	MemoryContext message_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt message", ALLOCSET_DEFAULT_SIZES);
	int64 *unfinished = palloc(sizeof(int64) * count); /* the starts, or NO_OFFSET */
	RetryState retry = {0};
	int left = 0;

	for (int i = 0; i < count; i++)
	{
		unfinished[i] = starts[i] < ends[i] ? starts[i] : NO_OFFSET;
		left += unfinished[i] != NO_OFFSET;
	}
	consumer_start(consumer, count, unfinished);
	while (left > 0)
	{
		ConsumerResult result = consumer_next(consumer);
		int32 i = consumer->message.partition;

		CHECK_FOR_INTERRUPTS();
		if (result == CONSUMER_EMPTY)
		{
			consumer_wait(consumer, &retry);
			continue;
		}
		retry = (RetryState){0};
		if (unfinished[i] == NO_OFFSET)
			continue;
		if (result == CONSUMER_MESSAGE)
		{
			MemoryContext previous = MemoryContextSwitchTo(message_context);

			callback(&consumer->message, arg);
			MemoryContextSwitchTo(previous);
			MemoryContextReset(message_context);
		}
		if (result == CONSUMER_LOST || consumer->next[i] >= ends[i])
		{
			unfinished[i] = NO_OFFSET;
			left--;
		}
	}
	consumer_stop(consumer);
	MemoryContextDelete(message_context);
}
