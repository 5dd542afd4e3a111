/*
 * Giving messages their _seq and _source_position, which we call their ranks.
 *
 * Of two messages with one key, the later has the higher ranks.  Subject to that, _seq is the
 * offset and _source_position is the position in the source's log.  Nothing is stored for each key.
 * Instead ranks rise within each partition, and are lifted above those of all partitions when a
 * key may have come from another.  position.c has the rules for change events.
 *
 * A topic is "scattered" once a key may be in two partitions: it has gained partitions, or no
 * partitioner explains its keys.  Each batch then starts above the batches before it.  If a key may
 * be in two partitions of one batch, or the order between partitions matters as it does for a
 * truncate, the batch must be merged (see merge.c), and each message is lifted above the last.
 */
#include "postgres.h"

#include "kafka/partitioner.h"
#include "source/kafka/position.h"
#include "util/desc.h"

static bool
reads_column(const KafkaCall *call, const char *name)
{
	int index = column_index(call->desc, name);

	return index >= 0 && (bms_is_member(0, call->wanted) || bms_is_member(index + 1, call->wanted));
}

/* Are the messages change events, which tell their place in the source's log? */
bool
rank_has_events(const KafkaCall *call)
{
	return call->message.is_debezium && !call->message.is_flat;
}

/* Does the query read a column that tells the order of messages? */
bool
rank_is_wanted(const KafkaCall *call)
{
	return reads_column(call, "_seq") || reads_column(call, "_offset") ||
		   reads_column(call, "_source_position");
}

Ranker *
ranker_begin(const FlowOffsets *flow_offsets, bool is_merged)
{
	Ranker *self = palloc0(sizeof(Ranker));
	TopicRanks *ranks = &self->topic.ranks;

	self->topic = *flow_offsets->topic;
	self->count = flow_offsets->watermarks->count;
	self->offsets = palloc(sizeof(KafkaOffset) * self->count);
	for (int i = 0; i < self->count; i++)
	{
		if (flow_offsets->partitions[i] != NULL)
			self->offsets[i] = *flow_offsets->partitions[i];
	}
	self->has_events = rank_has_events(flow_offsets->call);
	self->is_keyed = flow_offsets->dataset->kind == DATASET_KEYED;
	self->orders_keys = self->count > 1 && rank_is_wanted(flow_offsets->call);
	self->is_merged = is_merged;

	/* The query may come to read ranks, and we would not know where keys have been. */
	if (self->count > 1 && !self->orders_keys)
		ranks->is_scattered = true;
	self->refuted = ranks->is_scattered ? 0 : (int) ranks->refuted;
	self->before = *ranks;
	if (self->has_events && reads_column(flow_offsets->call, "_source_position"))
		self->repeats = repeats_create(&self->topic);
	return self;
}

/* The time of the partition's last delete, or of any later event since; or 0. */
TimestampTz
ranker_time(const Ranker *self, int32 partition)
{
	return self->offsets[partition].logged_at;
}

/* Can no other partition have this message's key? */
static bool
is_at_home(Ranker *self, const Message *message)
{
	if (message->key.data == NULL)
		return !self->is_keyed;
	self->refuted = partitioners_refute(self->refuted, message, self->count);
	return self->refuted != ALL_PARTITIONERS;
}

static int64
rank_offset(Ranker *self, PartitionRanks *own, int64 offset)
{
	TopicRanks *ranks = &self->topic.ranks;

	if (ranks->is_scattered)
		own->seq_shift = Max(own->seq_shift, self->before.next_seq - offset);
	ranks->next_seq = Max(ranks->next_seq, offset + own->seq_shift + 1);
	return offset + own->seq_shift;
}

/* The _seq of a change event that has this _source_position. */
static int64
rank_event_offset(Ranker *self, const Message *message, int64 position)
{
	TopicRanks *ranks = &self->topic.ranks;
	KafkaOffset *offset = &self->offsets[message->partition];

	if (!ranks->has_truncate || ranks->truncate_seq == 0 || position > ranks->truncate_position ||
		offset_is_reread(offset, message))
		return rank_offset(self, &offset->ranks, message->offset);
	if (position == ranks->truncate_position)
		return ranks->truncate_seq;
	ranks->late_seq++;
	return Min(ranks->late_seq, ranks->truncate_seq) - 1;
}

/* Its position is for flat events, and for a replay once the query has been given the envelope. */
static Rank
rank_plain(Ranker *self, PartitionRanks *own, int64 offset)
{
	TopicRanks *ranks = &self->topic.ranks;
	int64 seq = rank_offset(self, own, offset);
	int64 position = Max(seq, own->next_position);

	own->recent_floor = own->next_position = position + 1;
	ranks->next_position = Max(ranks->next_position, position + 1);
	return (Rank){seq, position};
}

/*
 * Rank the next message of its partition.  The place is what decoding it has left.  If this returns
 * false, the ranks so far are void, and the batch must be ranked again in merged order.  Call in a
 * short-lived memory context.
 */
bool
ranker_next(Ranker *self, const Message *message, const LogPlace *place, bool is_deleted,
			Rank *rank)
{
	KafkaOffset *offset = &self->offsets[message->partition];

	if (self->orders_keys && !is_at_home(self, message) && !ranker_require_merge(self))
		return false;
	if (self->is_merged)
		self->before = self->topic.ranks;
	if (!self->has_events)
	{
		*rank = rank_plain(self, &offset->ranks, message->offset);
		return true;
	}

	if (!position_rank(self, message, place, is_deleted, rank))
		return false;
	rank->seq = rank_event_offset(self, message, rank->position);
	return true;
}

/* Keep what was learnt, once the batch has been written.  The caller saves the offsets. */
void
ranker_end(Ranker *self, FlowOffsets *flow_offsets)
{
	self->topic.ranks.refuted = self->refuted;
	flow_offsets->topic->ranks = self->topic.ranks;
	for (int i = 0; i < self->count; i++)
	{
		if (flow_offsets->partitions[i] == NULL)
			continue;
		flow_offsets->partitions[i]->ranks = self->offsets[i].ranks;
		flow_offsets->partitions[i]->logged_at = self->offsets[i].logged_at;
	}
	if (self->repeats != NULL)
		repeats_save(self->repeats);
}

/* Give the messages that are yet to be read ranks of at least these. */
void
rank_start_above(FlowOffsets *flow_offsets, int64 seq, int64 position)
{
	TopicRanks *ranks = &flow_offsets->topic->ranks;

	ranks->next_seq = Max(ranks->next_seq, seq);
	ranks->next_position = Max(ranks->next_position, position);
	for (int i = 0; i < flow_offsets->watermarks->count; i++)
	{
		KafkaOffset *offset = flow_offsets->partitions[i];

		if (offset == NULL)
			continue;
		offset->ranks.seq_shift = Max(offset->ranks.seq_shift, seq - offset->furthest);
		offset->ranks.unread_floor = Max(offset->ranks.unread_floor, position);
	}
}

/* For a topic that was made anew, whose offsets have been set to its start. */
void
rank_start_anew(FlowOffsets *flow_offsets)
{
	TopicRanks *ranks = &flow_offsets->topic->ranks;

	repeats_forget_all(flow_offsets->topic);
	ranks->has_truncate = ranks->truncate_seq = 0;
	ranks->frontier = (LogMark){0};
	ranks->fewest_partitions = 0;
	for (int i = 0; i < flow_offsets->watermarks->count; i++)
	{
		if (flow_offsets->partitions[i] != NULL)
			flow_offsets->partitions[i]->ranks =
				(PartitionRanks){.position_shift = ranks->position_shift};
	}
	rank_start_above(flow_offsets, ranks->next_seq, ranks->next_position);
}

/*
 * Call before a partition is read again from an earlier offset.  Its events are ranked from
 * scratch, which gives them the ranks that they had, or lower ones.  That would not do for messages
 * that were never read, so after a seek has skipped some, all rank as new.
 */
void
rank_go_back(FlowOffsets *flow_offsets, KafkaOffset *offset)
{
	PartitionRanks *own = &offset->ranks;

	repeats_forget_all(flow_offsets->topic);
	flow_offsets->topic->ranks.fewest_partitions = 0;
	offset->logged_at = 0;
	own->last_op = 0;
	if (!own->has_skipped)
		*own = (PartitionRanks){.seq_shift = own->seq_shift,
								.unread_floor = Max(own->unread_floor, own->next_position)};
}
