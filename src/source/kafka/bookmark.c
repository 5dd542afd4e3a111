/*
 * A flow's place in one topic.
 *
 * Offsets alone cannot tell a topic from another of the same name.  So we also keep a checksum of
 * the last message that was read, and each new connection reads that message again first.
 */
#include "postgres.h"

#include "port/pg_crc32c.h"

#include "source/kafka/bookmark.h"
#include "util/compat.h"

void
extent_find_offsets(Extent *extent)
{
	if (extent->end != NULL)
		return;
	extent->first = tap_find_offsets(extent->tap, extent->count, AT_EARLIEST);
	extent->end = tap_find_offsets(extent->tap, extent->count, AT_LATEST);
}

/* Move the partitions that are marked, or with NULL all, to what tap_find_offsets() finds. */
void
bookmark_move(Bookmark *bookmark, int64 to, const bool *which)
{
	Extent *extent = bookmark->extent;
	const int64 *found;

	extent_find_offsets(extent);
	found = to == AT_EARLIEST ? extent->first :
			to == AT_LATEST	  ? extent->end :
								tap_find_offsets(extent->tap, extent->count, to);
	for (int i = 0; i < extent->count; i++)
	{
		KafkaOffset *offset = bookmark->offsets[i];
		int64 next;

		if (offset == NULL || (which != NULL && !which[i]))
			continue;
		next = found[i] == NO_OFFSET ? extent->end[i] : Min(found[i], extent->end[i]);

		/* An early tombstone would be given this position, and outrank the rows that follow it. */
		if (next < offset->next)
			offset->log_position = offset->logged_at = 0;
		offset->end = extent->end[i];
		offset->next = next;
		offset->first = Min(offset->first, offset->next);
		offset->last = NO_OFFSET;
	}
}

static void
refuse_missing_partitions(const Bookmark *bookmark)
{
	const Extent *extent = bookmark->extent;
	int missing = bms_next_member(bookmark->call->partitions, extent->count - 1);

	if (missing >= 0 && extent->count > 0 &&
		bms_next_member(bookmark->call->partitions, -1) == missing)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("topic \"%s\" has no partition %d", extent->tap->topic, missing),
				errhint("Its partitions are numbered from 0 to %d.", extent->count - 1));
}

/*
 * Partitions that appear after the first reading are read from their start.  A flow that starts
 * from the latest offsets was given them when it was defined, and starts over from the same.
 */
Bookmark *
bookmark_load(const Dataset *dataset, const Flow *flow, const KafkaCall *call, Extent *extent,
			  bool starts_over)
{
	Bookmark *bookmark = palloc(sizeof(Bookmark));
	char *topic = extent->tap->topic;
	List *stored = starts_over && call->start != AT_LATEST ? NIL : offset_list(flow->id, topic);
	bool *is_new = palloc0(sizeof(bool) * extent->count);

	*bookmark =
		(Bookmark){dataset,		flow, call, extent, palloc0(sizeof(KafkaOffset *) * extent->count),
				   starts_over, -1};
	refuse_missing_partitions(bookmark);
	foreach_ptr(KafkaOffset, offset, stored)
	{
		if (kafka_call_takes(call, offset->partition) && offset->partition < extent->count)
			bookmark->offsets[offset->partition] = offset;
		else if (kafka_call_takes(call, offset->partition) && !starts_over)
			bookmark->vanished = offset->partition;
	}
	for (int i = 0; i < extent->count; i++)
	{
		KafkaOffset *offset = bookmark->offsets[i];

		if (offset != NULL && starts_over)
		{
			extent_find_offsets(extent);
			offset->first = Max(Min(offset->first, extent->end[i]), extent->first[i]);
			*offset = (KafkaOffset){flow->id,		  topic, i, 0, offset->first, offset->first,
									.last = NO_OFFSET};
		}
		if (offset != NULL || !kafka_call_takes(call, i))
			continue;
		bookmark->offsets[i] = palloc(sizeof(KafkaOffset));
		*bookmark->offsets[i] = (KafkaOffset){flow->id, topic, i, .first = PG_INT64_MAX};
		bookmark->is_new = is_new[i] = true;
	}
	if (bookmark->is_new)
		bookmark_move(bookmark,
					  stored != NIL || call->start == AT_LATEST ? AT_EARLIEST : call->start,
					  is_new);
	return bookmark;
}

/* In place of all that the flow has stored for the topic. */
void
bookmark_save(const Bookmark *bookmark)
{
	const Extent *extent = bookmark->extent;
	List *stored = offset_list(bookmark->flow->id, extent->tap->topic);

	offset_forget_all(bookmark->flow->id, extent->tap->topic);

	/* A partition may come back into the flow's share. */
	foreach_ptr(KafkaOffset, offset, stored)
	{
		if (!kafka_call_takes(bookmark->call, offset->partition))
			offset_save(offset);
	}
	for (int i = 0; i < extent->count; i++)
	{
		if (bookmark->offsets[i] != NULL)
			offset_save(bookmark->offsets[i]);
	}
}

/* Why a partition cannot go on from its offset, as a sentence; or NULL. */
char *
bookmark_find_gap(const Bookmark *bookmark, int32 partition)
{
	Extent *extent = bookmark->extent;
	const KafkaOffset *offset = bookmark->offsets[partition];

	if (offset == NULL)
		return NULL;
	extent_find_offsets(extent);
	if (offset->next < extent->first[partition])
		return psprintf("Offsets " INT64_FORMAT " to " INT64_FORMAT
						" of partition %d were deleted before they were read.",
						offset->next, extent->first[partition] - 1, partition);
	if (offset->next > extent->end[partition])
		return psprintf("Partition %d had been read up to offset " INT64_FORMAT
						" but now ends at " INT64_FORMAT ", so it was made anew or cut short.",
						partition, offset->next, extent->end[partition]);
	return NULL;
}

/* Raise an error if there is a gap. */
void
bookmark_refuse(const Bookmark *bookmark, const char *gap)
{
	if (gap != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s has a gap in topic \"%s\": %c%.*s", bookmark->dataset->name,
					   bookmark->extent->tap->topic, pg_ascii_tolower(*gap), (int) strlen(gap) - 2,
					   gap + 1),
				errhint("To go on with what the topic has, call dlt.seek on %s with 'earliest'.",
						bookmark->dataset->name));
}

/* Where a new connection starts. */
int64
offset_start(const KafkaOffset *offset, const Extent *extent)
{
	return offset->last >= extent->first[offset->partition] ? offset->last : offset->next;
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

/* For a message before offset->next: how it shows that this is another topic, or NULL. */
char *
offset_find_mismatch(const KafkaOffset *offset, const Message *message)
{
	if (offset->last == NO_OFFSET || message->offset < offset->last ||
		(message->offset == offset->last && message_checksum(message) == offset->last_checksum))
		return NULL;
	return psprintf("Offset " INT64_FORMAT
					" of partition %d is not the message that was read there, "
					"so the topic was made anew.",
					message->offset, message->partition);
}
