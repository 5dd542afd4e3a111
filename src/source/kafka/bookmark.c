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
#include "source/kafka/bookmark.h"
#include "source/kafka/rank.h"
#include "util/compat.h"

/* KafkaOffset.first, until it is set. */
#define NOT_STARTED PG_INT64_MAX

void
extent_find_offsets(Extent *extent)
{
	if (extent->end != NULL)
		return;
	extent->first = tap_find_offsets(extent->tap, extent->count, AT_EARLIEST);
	extent->end = tap_find_offsets(extent->tap, extent->count, AT_LATEST);
}

static void
move_offset(Bookmark *bookmark, KafkaOffset *offset, int64 next)
{
	if (offset->first == NOT_STARTED)
		offset->first = offset->next = offset->furthest = next;

	/* From here on, some of the messages between first and furthest have not been read. */
	if (next < offset->first || next > offset->furthest)
	{
		offset->message_count = UNCOUNTED;
		offset->ranks.has_skipped |=
			next < offset->first || next > bookmark->extent->first[offset->partition];
	}
	if (next < offset->next)
		rank_go_back(bookmark, offset);
	offset->end = bookmark->extent->end[offset->partition];
	offset->next = next;
	offset->first = Min(offset->first, next);
	offset->furthest = Max(offset->furthest, next);
	offset->trusted = Max(offset->trusted, next);
	offset->last = NO_OFFSET;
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
		if (bookmark->offsets[i] != NULL && (which == NULL || which[i]))
			move_offset(bookmark, bookmark->offsets[i],
						found[i] == NO_OFFSET ? extent->end[i] : Min(found[i], extent->end[i]));
	}
	bookmark->is_changed = true;
}

/* The marked partitions are not those that were read.  Go to their start, above all ranks. */
void
bookmark_start_anew(Bookmark *bookmark, const bool *which)
{
	for (int i = 0; i < bookmark->extent->count; i++)
	{
		KafkaOffset *offset = bookmark->offsets[i];

		if (offset == NULL || !which[i])
			continue;
		offset->first = IN_FORMER_TOPIC;
		offset->next = offset->furthest = offset->trusted = bookmark->extent->first[i];
		offset->last = NO_OFFSET;
		offset->message_count = offset->logged_at = 0;
	}
	rank_start_anew(bookmark);
	bookmark->vanished = -1;
	bookmark->is_changed = true;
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

/* May the target have rows of a topic that its flows no longer read? */
bool
bookmark_follows_other_input(const Bookmark *bookmark)
{
	foreach_ptr(Provenance, entry, provenance_list(bookmark->dataset->id))
	{
		if (entry->kind == PROVENANCE_FORMER_INPUT && entry->input != NULL &&
			!OidIsValid(entry->relid))
			return true;
	}
	return false;
}

/* Version 0.1.0 stored only offsets.  Its ranks were those, and the positions as they came. */
static void
adopt_offsets(Bookmark *bookmark, List *stored)
{
	KafkaTopic *topic = bookmark->topic;
	int64 position = 0;

	topic->needs_floor = true;
	topic->caught_up_at = bookmark->dataset->last_refresh;
	topic->partition_count = ((KafkaOffset *) llast(stored))->partition + 1;
	topic->ranks.is_scattered = topic->partition_count > 1;
	foreach_ptr(KafkaOffset, offset, stored)
	{
		topic->ranks.next_seq = Max(topic->ranks.next_seq, offset->next);
		if (offset->next > offset->first)
			position = Max(position, Min(offset->ranks.mark.position, MAX_LOG_POSITION) + 1);
	}
	rank_start_above(bookmark, 0, position);
}

/* Call once the bookmark has its offsets. */
static void
load_topic(Bookmark *bookmark, List *stored, bool starts_over)
{
	const Extent *extent = bookmark->extent;
	KafkaTopic *topic = offset_find_topic(bookmark->flow->id, extent->tap->topic);
	int64 end_event = topic ? topic->ranks.end_event : 0;

	bookmark->topic = topic;
	if (topic == NULL || starts_over)
	{
		bookmark->topic = topic = palloc(sizeof(KafkaTopic));
		*topic = (KafkaTopic){bookmark->flow->id, extent->tap->topic, extent->count,
							  .caught_up_at = GetCurrentTimestamp(),
							  .ranks = {.first_event = end_event, .end_event = end_event}};
		bookmark->is_changed = true;
		if (!starts_over && stored != NIL)
			adopt_offsets(bookmark, stored);
		else if (!starts_over)
			topic->needs_floor = bookmark_follows_other_input(bookmark);
	}
	bookmark->has_grown = topic->partition_count > 0 && topic->partition_count < extent->count;
	if (bookmark->has_grown && topic->ranks.fewest_partitions > 0)
		topic->ranks.fewest_partitions = topic->partition_count;

	/* A partition that comes into the flow's share may have keys of the others, too. */
	if (topic->ranks.next_seq > 0 && (bookmark->has_grown || bookmark->is_new))
		topic->ranks.is_scattered = true;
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

	*bookmark = (Bookmark){dataset,
						   flow,
						   call,
						   extent,
						   .offsets = palloc0(sizeof(KafkaOffset *) * extent->count),
						   .is_new = starts_over,
						   .vanished = -1};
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
			int64 start;

			extent_find_offsets(extent);
			start = Max(Min(offset->first, extent->end[i]), extent->first[i]);
			*offset = (KafkaOffset){flow->id, topic, i, .first = NOT_STARTED};
			move_offset(bookmark, offset, start);
		}
		if (offset != NULL || !kafka_call_takes(call, i))
			continue;
		bookmark->offsets[i] = palloc(sizeof(KafkaOffset));
		*bookmark->offsets[i] = (KafkaOffset){flow->id, topic, i, .first = NOT_STARTED};
		bookmark->is_new = is_new[i] = true;
	}
	load_topic(bookmark, stored, starts_over);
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

	offset_save_topic(bookmark->topic);
	offset_forget_partitions(bookmark->flow->id, extent->tap->topic);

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
	if (offset->furthest > extent->end[partition])
		return psprintf("Partition %d had been read up to offset " INT64_FORMAT
						" but now ends at " INT64_FORMAT ", so it was made anew or cut short.",
						partition, offset->furthest, extent->end[partition]);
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
offset_can_be_checked(const KafkaOffset *offset, const Extent *extent)
{
	return offset != NULL && offset->last >= extent->first[offset->partition] &&
		   offset->last < extent->end[offset->partition];
}

/* Read the first message from each of these offsets that is not NO_OFFSET. */
static void
probe(Extent *extent, int64 *starts)
{
	const Message *message = &extent->tap->message;
	Patience patience = {0};
	int left = 0;

	for (int i = 0; i < extent->count; i++)
		left += starts[i] != NO_OFFSET;
	if (left == 0)
		return;
	tap_start(extent->tap, extent->count, starts);
	while (left > 0)
	{
		TapResult result = tap_next(extent->tap);

		if (result == TAP_EMPTY)
			tap_wait(extent->tap, &patience);
		else if (starts[message->partition] != NO_OFFSET)
		{
			extent->probes[message->partition] =
				result == TAP_MESSAGE ? (Probe){starts[message->partition], message->offset,
												message_checksum(message)} :
										(Probe){starts[message->partition], NO_OFFSET};
			starts[message->partition] = NO_OFFSET;
			left--;
		}
	}
	tap_stop(extent->tap);
}

/*
 * Read the last message of up to so many partitions again, and return how that shows that this is
 * another topic, or NULL.  This stops the tap.  Bookmarks of one extent share what it finds.
 */
char *
bookmark_find_mismatch(const Bookmark *bookmark, int most_partitions)
{
	Extent *extent = bookmark->extent;
	int64 *starts = palloc(sizeof(int64) * extent->count);
	char *mismatch = NULL;
	bool is_first = extent->probes == NULL;

	extent_find_offsets(extent);
	if (is_first)
		extent->probes = palloc(sizeof(Probe) * extent->count);
	for (int i = 0; i < extent->count; i++)
	{
		const KafkaOffset *offset = bookmark->offsets[i];

		if (is_first)
			extent->probes[i] = (Probe){NO_OFFSET, NO_OFFSET};
		starts[i] = NO_OFFSET;
		if (offset_can_be_checked(offset, extent) && most_partitions-- > 0 &&
			extent->probes[i].from != offset->last)
			starts[i] = offset->last;
	}
	probe(extent, starts);
	for (int i = 0; mismatch == NULL && i < extent->count; i++)
	{
		const KafkaOffset *offset = bookmark->offsets[i];

		if (offset != NULL && extent->probes[i].from == offset->last)
			mismatch = find_mismatch(offset, extent->probes[i].offset, extent->probes[i].checksum);
	}
	return mismatch;
}
