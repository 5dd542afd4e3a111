/*
 * One flow's reading of one topic.
 *
 * A scan takes from its fetch the messages that are new to the flow, checks that those which it has
 * read before are still the same, and at the end stores the flow's new offsets.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "kafka/producer.h"
#include "source/kafka/fetch.h"

/* An idle continuous update notes only this often that it has caught up. */
#define CATCH_UP_MS (3600 * 1000)

/*
 * Go to the first message, or back to it.  Returns whether there may be any.  Call outside any
 * subtransaction that the reading is done in.
 */
bool
topic_scan_begin(TopicScan *scan)
{
	Fetch *fetch = scan->fetch;
	bool has_news = false;

	fetch_rewind(fetch);
	for (int i = 0; i < fetch->watermarks.count; i++)
	{
		const KafkaOffset *offset = scan->flow_offsets->partitions[i];

		if (offset == NULL)
			continue;
		scan->partitions[i] = (PartitionScan){offset->last, offset->last_checksum, offset->next};
		has_news |= fetch->spool ? fetch->reached[i] > offset->last &&
									   tuplestore_tuple_count(fetch->spool) > 0 :
								   fetch->watermarks.end[i] > offset->next;
	}
	return has_news;
}

/* False if the topic scan is sure to take another message of this one's partition. */
static inline bool
may_be_last(const Fetch *fetch, const Message *message)
{
	return fetch->spool != NULL ||
		   !consumer_has_next_in_partition(fetch->watermarks.consumer,
										   fetch->watermarks.end[message->partition]);
}

static inline void
take_message(TopicScan *scan, const KafkaOffset *offset, const Message *message)
{
	PartitionScan *partition_scan = &scan->partitions[message->partition];
	KafkaTopic *topic = scan->flow_offsets->topic;

	partition_scan->has_holes |= message->offset > Max(partition_scan->next, offset->trusted);
	partition_scan->new_count += message->offset >= offset->furthest;
	partition_scan->last = message->offset;
	if (may_be_last(scan->fetch, message))
		partition_scan->last_checksum = message_checksum(message);
	partition_scan->next = message->offset + 1;
	if (message->header_count > 0 && !topic->is_of_sink)
		topic->is_of_sink = message_find_header(message, WRITER_HEADER).data != NULL;
}

/* The flow's next new message, which lasts until the next call or the context's reset; or NULL. */
const Message *
topic_scan_next(TopicScan *scan)
{
	Fetch *fetch = scan->fetch;
	const Message *message;

	while ((message = fetch_next(fetch)) != NULL)
	{
		const KafkaOffset *offset = scan->flow_offsets->partitions[message->partition];

		if (offset != NULL && message->offset >= offset->next)
		{
			take_message(scan, offset, message);
			break;
		}
		if (offset != NULL)
			flow_offsets_refuse(scan->flow_offsets, offset_find_mismatch(offset, message));
		if (fetch->spool != NULL)
		{
			pfree(message->headers);
			pfree(unconstify(Message *, message));
		}
	}
	return message;
}

static void
advance_offset(const TopicScan *scan, KafkaOffset *offset)
{
	const Fetch *fetch = scan->fetch;
	const PartitionScan *partition_scan = &scan->partitions[offset->partition];
	int64 next = fetch->reached[offset->partition];

	scan->flow_offsets->topic->has_holes |=
		partition_scan->has_holes || next > Max(partition_scan->next, offset->trusted);
	if (offset->message_count != UNCOUNTED)
		offset->message_count += partition_scan->new_count;
	offset->last = partition_scan->last;
	offset->last_checksum = partition_scan->last_checksum;
	offset->next = next;
	offset->furthest = Max(offset->furthest, next);
	offset->trusted = Max(offset->trusted, next);
	offset->end =
		Max(next, fetch->watermarks.end ? fetch->watermarks.end[offset->partition] : offset->end);
}

/*
 * Store the new offsets, in the transaction that wrote the rows.  Returns whether the flow has read
 * all that there was.  If so, the caller goes on to topic_scan_catch_up().
 */
bool
topic_scan_end(TopicScan *scan)
{
	Fetch *fetch = scan->fetch;
	FlowOffsets *flow_offsets = scan->flow_offsets;
	bool saves_all =
		flow_offsets->is_changed || flow_offsets->topic->partition_count != fetch->watermarks.count;

	flow_offsets->topic->partition_count = fetch->watermarks.count;
	for (int i = 0; i < fetch->watermarks.count; i++)
	{
		KafkaOffset *offset = flow_offsets->partitions[i];

		if (offset == NULL || fetch->reached[i] <= offset->next)
			continue;
		advance_offset(scan, offset);
		flow_offsets->is_changed = true;
		if (!saves_all)
			offset_save(offset);
	}
	if (saves_all)
		flow_offsets_save(flow_offsets);
	else if (fetch->has_more)
		offset_save_topic(flow_offsets->topic);
	if (--fetch->scans_left == 0 && fetch->spool != NULL)
		tuplestore_end(fetch->spool);
	if (fetch->scans_left == 0 && !fetch->fetch_set->is_continuous)
		consumer_stop(fetch->watermarks.consumer);
	return !fetch->has_more;
}

/* Note that no message from before the fetch began is missing. */
void
topic_scan_catch_up(TopicScan *scan)
{
	const Fetch *fetch = scan->fetch;
	KafkaTopic *topic = scan->flow_offsets->topic;

	if (fetch->fetch_set->is_continuous && !scan->flow_offsets->is_changed && !topic->has_holes &&
		!TimestampDifferenceExceeds(topic->caught_up_at, fetch->started_at, CATCH_UP_MS))
		return;
	topic->caught_up_at = fetch->started_at;
	topic->has_holes = false;
	if (topic->ranks.fewest_partitions == 0)
		topic->ranks.fewest_partitions = topic->partition_count;
	offset_save_topic(topic);
}
