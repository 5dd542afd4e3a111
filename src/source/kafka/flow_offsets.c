/*
 * A flow's place in one topic.
 *
 * Offsets alone cannot tell a topic from another of the same name.  So we also keep a checksum of
 * the last message that was read, and each new connection reads that message again first.
 */
#include "postgres.h"

#include "port/pg_crc32c.h"
#include "utils/timestamp.h"

#include "catalog/provenance.h"
#include "source/kafka/flow_offsets.h"
#include "source/kafka/rank.h"
#include "util/compat.h"

/* KafkaOffset.first, until it is set. */
#define NOT_STARTED PG_INT64_MAX

void
topic_watermarks_fetch(TopicWatermarks *watermarks)
{
	if (watermarks->end != NULL)
		return;
	watermarks->first = consumer_find_offsets(watermarks->consumer, watermarks->count, AT_EARLIEST);
	watermarks->end = consumer_find_offsets(watermarks->consumer, watermarks->count, AT_LATEST);
}

static void
move_offset(FlowOffsets *flow_offsets, KafkaOffset *offset, int64 next)
{
	if (offset->first == NOT_STARTED)
		offset->first = offset->next = offset->furthest = next;

	/* From here on, some of the messages between first and furthest have not been read. */
	if (next < offset->first || next > offset->furthest)
	{
		offset->message_count = UNCOUNTED;
		offset->ranks.has_skipped |=
			next < offset->first || next > flow_offsets->watermarks->first[offset->partition];
	}
	if (next < offset->next)
		rank_go_back(flow_offsets, offset);
	offset->end = flow_offsets->watermarks->end[offset->partition];
	offset->next = next;
	offset->first = Min(offset->first, next);
	offset->furthest = Max(offset->furthest, next);
	offset->trusted = Max(offset->trusted, next);
	offset->last = NO_OFFSET;
}

/* Move the partitions that are marked, or with NULL all, to what consumer_find_offsets() finds. */
void
flow_offsets_move(FlowOffsets *flow_offsets, int64 to, const bool *which)
{
	TopicWatermarks *watermarks = flow_offsets->watermarks;
	const int64 *found;

	topic_watermarks_fetch(watermarks);
	if (to == AT_EARLIEST)
		found = watermarks->first;
	else if (to == AT_LATEST)
		found = watermarks->end;
	else
		found = consumer_find_offsets(watermarks->consumer, watermarks->count, to);
	for (int i = 0; i < watermarks->count; i++)
	{
		if (flow_offsets->partitions[i] != NULL && (which == NULL || which[i]))
			move_offset(flow_offsets, flow_offsets->partitions[i],
						found[i] == NO_OFFSET ? watermarks->end[i] :
												Min(found[i], watermarks->end[i]));
	}
	flow_offsets->is_changed = true;
}

/* The marked partitions are not those that were read.  Go to their start, above all ranks. */
void
flow_offsets_start_anew(FlowOffsets *flow_offsets, const bool *which)
{
	for (int i = 0; i < flow_offsets->watermarks->count; i++)
	{
		KafkaOffset *offset = flow_offsets->partitions[i];

		if (offset == NULL || !which[i])
			continue;
		offset->first = IN_FORMER_TOPIC;
		offset->next = offset->furthest = offset->trusted = flow_offsets->watermarks->first[i];
		offset->last = NO_OFFSET;
		offset->message_count = offset->logged_at = 0;
	}
	rank_start_anew(flow_offsets);
	flow_offsets->vanished = -1;
	flow_offsets->is_changed = true;
}

static void
refuse_missing_partitions(const FlowOffsets *flow_offsets)
{
	const TopicWatermarks *watermarks = flow_offsets->watermarks;
	int missing = bms_next_member(flow_offsets->call->partitions, watermarks->count - 1);

	if (missing >= 0 && watermarks->count > 0 &&
		bms_next_member(flow_offsets->call->partitions, -1) == missing)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("topic \"%s\" has no partition %d", watermarks->consumer->topic, missing),
				errhint("Its partitions are numbered from 0 to %d.", watermarks->count - 1));
}

/* May the target have rows of a topic that its flows no longer read? */
bool
flow_offsets_follows_other_input(const FlowOffsets *flow_offsets)
{
	foreach_ptr(Provenance, entry, provenance_list(flow_offsets->dataset->id))
	{
		if (entry->kind == PROVENANCE_FORMER_INPUT && entry->input != NULL &&
			!OidIsValid(entry->relid))
			return true;
	}
	return false;
}

/* Version 0.1.0 stored only offsets.  Its ranks were those, and the positions as they came. */
static void
adopt_offsets(FlowOffsets *flow_offsets, List *stored)
{
	KafkaTopic *topic = flow_offsets->topic;
	int64 position = 0;

	topic->needs_floor = true;
	topic->caught_up_at = flow_offsets->dataset->last_refresh;
	topic->partition_count = ((KafkaOffset *) llast(stored))->partition + 1;
	topic->ranks.is_scattered = topic->partition_count > 1;
	foreach_ptr(KafkaOffset, offset, stored)
	{
		topic->ranks.next_seq = Max(topic->ranks.next_seq, offset->next);
		if (offset->next > offset->first)
			position = Max(position, Min(offset->ranks.mark.position, MAX_LOG_POSITION) + 1);
	}
	rank_start_above(flow_offsets, 0, position);
}

/* Load or create the flow's KafkaTopic.  Call once the partitions' offsets have been loaded. */
static void
load_topic(FlowOffsets *flow_offsets, List *stored, bool starts_over)
{
	const TopicWatermarks *watermarks = flow_offsets->watermarks;
	KafkaTopic *topic = offset_find_topic(flow_offsets->flow->id, watermarks->consumer->topic);
	int64 end_event = topic ? topic->ranks.end_event : 0;

	flow_offsets->topic = topic;
	if (topic == NULL || starts_over)
	{
		flow_offsets->topic = topic = palloc(sizeof(KafkaTopic));
		*topic = (KafkaTopic){flow_offsets->flow->id, watermarks->consumer->topic,
							  watermarks->count, .caught_up_at = GetCurrentTimestamp(),
							  .ranks = {.first_event = end_event, .end_event = end_event}};
		flow_offsets->is_changed = true;
		if (!starts_over && stored != NIL)
			adopt_offsets(flow_offsets, stored);
		else if (!starts_over)
			topic->needs_floor = flow_offsets_follows_other_input(flow_offsets);
	}
	flow_offsets->has_grown =
		topic->partition_count > 0 && topic->partition_count < watermarks->count;
	if (flow_offsets->has_grown && topic->ranks.fewest_partitions > 0)
		topic->ranks.fewest_partitions = topic->partition_count;

	/* A partition that comes into the flow's share may have keys of the others, too. */
	if (topic->ranks.next_seq > 0 && (flow_offsets->has_grown || flow_offsets->is_new))
		topic->ranks.is_scattered = true;
}

/*
 * Load a flow's offsets in one topic.  Partitions that appear after the first reading are read from
 * their start.  A flow that starts from the latest offsets was given them when it was defined, and
 * starts over from the same.
 */
FlowOffsets *
flow_offsets_load(const Dataset *dataset, const Flow *flow, const KafkaCall *call,
				  TopicWatermarks *watermarks, bool starts_over)
{
	FlowOffsets *flow_offsets = palloc(sizeof(FlowOffsets));
	char *topic = watermarks->consumer->topic;
	List *stored = starts_over && call->start != AT_LATEST ? NIL : offset_list(flow->id, topic);
	bool *is_new = palloc0(sizeof(bool) * watermarks->count);

	*flow_offsets = (FlowOffsets){dataset,
								  flow,
								  call,
								  watermarks,
								  .partitions = palloc0(sizeof(KafkaOffset *) * watermarks->count),
								  .is_new = starts_over,
								  .vanished = -1};
	refuse_missing_partitions(flow_offsets);
	foreach_ptr(KafkaOffset, offset, stored)
	{
		if (kafka_call_takes(call, offset->partition) && offset->partition < watermarks->count)
			flow_offsets->partitions[offset->partition] = offset;
		else if (kafka_call_takes(call, offset->partition) && !starts_over)
			flow_offsets->vanished = offset->partition;
	}
	for (int i = 0; i < watermarks->count; i++)
	{
		KafkaOffset *offset = flow_offsets->partitions[i];

		if (offset != NULL && starts_over)
		{
			int64 start;

			topic_watermarks_fetch(watermarks);
			start = Max(Min(offset->first, watermarks->end[i]), watermarks->first[i]);
			*offset = (KafkaOffset){flow->id, topic, i, .first = NOT_STARTED};
			move_offset(flow_offsets, offset, start);
		}
		if (offset != NULL || !kafka_call_takes(call, i))
			continue;
		flow_offsets->partitions[i] = palloc(sizeof(KafkaOffset));
		*flow_offsets->partitions[i] = (KafkaOffset){flow->id, topic, i, .first = NOT_STARTED};
		flow_offsets->is_new = is_new[i] = true;
	}
	load_topic(flow_offsets, stored, starts_over);
	if (flow_offsets->is_new)
		flow_offsets_move(flow_offsets,
						  stored != NIL || call->start == AT_LATEST ? AT_EARLIEST : call->start,
						  is_new);
	return flow_offsets;
}

/* Store the offsets, in place of all that the flow has stored for the topic. */
void
flow_offsets_save(const FlowOffsets *flow_offsets)
{
	const TopicWatermarks *watermarks = flow_offsets->watermarks;
	List *stored = offset_list(flow_offsets->flow->id, watermarks->consumer->topic);

	offset_save_topic(flow_offsets->topic);
	offset_forget_partitions(flow_offsets->flow->id, watermarks->consumer->topic);

	/* A partition may come back into the flow's share. */
	foreach_ptr(KafkaOffset, offset, stored)
	{
		if (!kafka_call_takes(flow_offsets->call, offset->partition))
			offset_save(offset);
	}
	for (int i = 0; i < watermarks->count; i++)
	{
		if (flow_offsets->partitions[i] != NULL)
			offset_save(flow_offsets->partitions[i]);
	}
}

/* Why a partition cannot go on from its offset, as a sentence; or NULL. */
char *
flow_offsets_find_gap(const FlowOffsets *flow_offsets, int32 partition)
{
	TopicWatermarks *watermarks = flow_offsets->watermarks;
	const KafkaOffset *offset = flow_offsets->partitions[partition];

	if (offset == NULL)
		return NULL;
	topic_watermarks_fetch(watermarks);
	if (offset->next < watermarks->first[partition])
		return psprintf("Offsets " INT64_FORMAT " to " INT64_FORMAT
						" of partition %d were deleted before they were read.",
						offset->next, watermarks->first[partition] - 1, partition);
	if (offset->furthest > watermarks->end[partition])
		return psprintf("Partition %d had been read up to offset " INT64_FORMAT
						" but now ends at " INT64_FORMAT ", so it was made anew or cut short.",
						partition, offset->furthest, watermarks->end[partition]);
	return NULL;
}

/* Raise the error for a gap, which is described by a sentence, unless that is NULL. */
void
flow_offsets_refuse(const FlowOffsets *flow_offsets, const char *gap)
{
	if (gap != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s has a gap in topic \"%s\": %c%.*s", flow_offsets->dataset->name,
					   flow_offsets->watermarks->consumer->topic, pg_ascii_tolower(*gap),
					   (int) strlen(gap) - 2, gap + 1),
				errhint("To go on with what the topic has, call dlt.seek on %s with 'earliest'.",
						flow_offsets->dataset->name));
}

/* Where a new connection starts. */
int64
offset_start(const KafkaOffset *offset, const TopicWatermarks *watermarks)
{
	return offset->last >= watermarks->first[offset->partition] ? offset->last : offset->next;
}

uint32
message_checksum(const Message *message)
{
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	if (message->key.data != NULL)
		COMP_CRC32C(checksum, message->key.data, message->key.length);
	if (message->value.data != NULL)
		COMP_CRC32C(checksum, message->value.data, message->value.length);
	FIN_CRC32C(checksum);
	return checksum ^ (uint32) message->timestamp;
}

static char *
find_mismatch(const KafkaOffset *offset, int64 at, uint32 checksum)
{
	if (offset->last == NO_OFFSET || at < offset->last || at >= offset->next ||
		(at == offset->last && checksum == offset->last_checksum))
		return NULL;
	return psprintf("Offset " INT64_FORMAT
					" of partition %d is not the message that was read there, "
					"so the topic was made anew.",
					at, offset->partition);
}

/* For a message before offset->next: how it shows that this is another topic, or NULL. */
char *
offset_find_mismatch(const KafkaOffset *offset, const Message *message)
{
	return find_mismatch(offset, message->offset, message_checksum(message));
}

/* Does the partition still have the offset of the last message that was read?  It may be NULL. */
bool
offset_can_be_checked(const KafkaOffset *offset, const TopicWatermarks *watermarks)
{
	return offset != NULL && offset->last >= watermarks->first[offset->partition] &&
		   offset->last < watermarks->end[offset->partition];
}

/* Read the first message from each of these offsets that is not NO_OFFSET. */
static void
probe(TopicWatermarks *watermarks, int64 *starts)
{
	const Message *message = &watermarks->consumer->message;
	RetryState retry = {0};
	int left = 0;

	for (int i = 0; i < watermarks->count; i++)
		left += starts[i] != NO_OFFSET;
	if (left == 0)
		return;
	consumer_start(watermarks->consumer, watermarks->count, starts);
	while (left > 0)
	{
		ConsumerResult result = consumer_next(watermarks->consumer);

		if (result == CONSUMER_EMPTY)
			consumer_wait(watermarks->consumer, &retry);
		else if (starts[message->partition] != NO_OFFSET)
		{
			watermarks->probes[message->partition] =
				result == CONSUMER_MESSAGE ? (Probe){starts[message->partition], message->offset,
													 message_checksum(message)} :
											 (Probe){starts[message->partition], NO_OFFSET};
			starts[message->partition] = NO_OFFSET;
			left--;
		}
	}
	consumer_stop(watermarks->consumer);
}

/*
 * Read the last message of up to so many partitions again, and return how that shows that this is
 * another topic, or NULL.  This stops the consumer.  The probes are cached in the watermarks, for
 * all flows that share those.
 */
char *
flow_offsets_find_mismatch(const FlowOffsets *flow_offsets, int most_partitions)
{
	TopicWatermarks *watermarks = flow_offsets->watermarks;
	int64 *starts = palloc(sizeof(int64) * watermarks->count);
	char *mismatch = NULL;
	bool is_first = watermarks->probes == NULL;

	topic_watermarks_fetch(watermarks);
	if (is_first)
		watermarks->probes = palloc(sizeof(Probe) * watermarks->count);
	for (int i = 0; i < watermarks->count; i++)
	{
		const KafkaOffset *offset = flow_offsets->partitions[i];

		if (is_first)
			watermarks->probes[i] = (Probe){NO_OFFSET, NO_OFFSET};
		starts[i] = NO_OFFSET;
		if (offset_can_be_checked(offset, watermarks) && most_partitions-- > 0 &&
			watermarks->probes[i].from != offset->last)
			starts[i] = offset->last;
	}
	probe(watermarks, starts);
	for (int i = 0; mismatch == NULL && i < watermarks->count; i++)
	{
		const KafkaOffset *offset = flow_offsets->partitions[i];

		if (offset != NULL && watermarks->probes[i].from == offset->last)
			mismatch =
				find_mismatch(offset, watermarks->probes[i].offset, watermarks->probes[i].checksum);
	}
	return mismatch;
}
