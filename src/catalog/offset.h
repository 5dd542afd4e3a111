/*
 * The offsets that flows have reached in Kafka's topics, and the ranks that they have given.
 *
 * The three structs of int64 are stored as arrays, so they gain fields only at the end.  All zeros
 * is their state before the first message.  source/kafka/rank.c explains them.
 */
#ifndef DLT_OFFSET_H
#define DLT_OFFSET_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "format/debezium/place.h"

/* For KafkaOffset's message_count, and for its first once the topic has been made anew. */
#define UNCOUNTED INT64CONST(-1)
#define IN_FORMER_TOPIC INT64CONST(-1)

#define RECENT_KEYS 32

typedef struct PartitionRanks
{
	int64 seq_shift;	  /* _seq less the offset */
	int64 position_shift; /* _source_position less the position, unless it must be raised */
	int64 next_position;  /* above all that it has given */
	int64 unread_floor;	  /* the lowest for a message at furthest_offset or later */
	int64 has_skipped;	  /* a seek has passed over messages */
	int64 has_raised;	  /* some event ranks above its position */
	LogMark mark;		  /* the furthest that its stream has come, and the latest time */

	/* The last message, for one that is to tie with it. */
	int64 last_op;
	int64 last_identity; /* a delete's key, or a snapshot's position */
	int64 last_position;

	/* A ring of the last messages' keys and ranks, and a bound above all other ranks. */
	int64 recent_count;
	int64 recent_floor;
	int64 recent_keys[RECENT_KEYS];
	int64 recent_positions[RECENT_KEYS];
} PartitionRanks;

typedef struct TopicRanks
{
	int64 next_seq; /* these two are above all that were given */
	int64 next_position;
	int64 is_scattered;		 /* a key may be in more than one partition */
	int64 refuted;			 /* else the partitioners that some key contradicts */
	int64 fewest_partitions; /* that the producer of an unread message can have known of */

	int64 position_shift; /* for the source's present log */
	int64 shifted_at;	  /* the time of that log's first event */
	int64 snapshot_floor; /* above the rows of the last snapshot */
	LogMark frontier;	  /* the furthest event of any partition, and the latest time */

	/* The last truncate. */
	int64 has_truncate;
	LogMark truncate;
	int64 truncate_shift;
	int64 truncate_position;
	int64 truncate_seq; /* or 0 if there was only one partition */
	int64 late_seq;		/* for the next row that was written before it */

	/* The numbers of the remembered events. */
	int64 first_event;
	int64 end_event;
	int64 renewed_until; /* the latest time when an event that seemed a repeat ranked as new */
} TopicRanks;

typedef struct RankedEvent
{
	int64 key;	  /* a hash; its lowest bit tells that the key's earlier events are void */
	int64 digest; /* of its row and its place */
	int64 position;
	int64 time;
	int64 rank; /* the _source_position that it was given */
} RankedEvent;

/* offsets.sql describes the fields of these two. */
typedef struct KafkaOffset
{
	int32 flow_id;
	char *topic;
	int32 partition;
	uint32 last_checksum;
	int64 first;
	int64 next;
	int64 end;
	int64 last;
	TimestampTz logged_at;
	int64 furthest;
	int64 trusted;
	int64 message_count; /* or UNCOUNTED */
	PartitionRanks ranks;
} KafkaOffset;

typedef struct KafkaTopic
{
	int32 flow_id;
	char *name;
	int32 partition_count;
	bool is_of_sink;
	bool needs_floor;
	bool has_holes;
	TimestampTz caught_up_at;
	TopicRanks ranks;
} KafkaTopic;

typedef void (*EventVisitor)(int64 number, const RankedEvent *event, void *arg);

extern List *offset_list(int32 flow_id, const char *topic);
extern void offset_save(const KafkaOffset *offset);
extern void offset_forget_partitions(int32 flow_id, const char *topic);
extern void offset_forget_all(int32 flow_id, const char *topic);

extern KafkaTopic *offset_find_topic(int32 flow_id, const char *name);
extern void offset_save_topic(const KafkaTopic *topic);

extern void offset_add_events(const KafkaTopic *topic, int64 first, const RankedEvent *events,
							  int count);
extern void offset_visit_events(const KafkaTopic *topic, EventVisitor visitor, void *arg);
extern void offset_forget_events(const KafkaTopic *topic, int64 before);

#endif
