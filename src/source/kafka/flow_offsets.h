/*
 * A flow's place in one topic.
 */
#ifndef DLT_SOURCE_KAFKA_FLOW_OFFSETS_H
#define DLT_SOURCE_KAFKA_FLOW_OFFSETS_H

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "catalog/offset.h"
#include "kafka/consumer.h"
#include "source/message/call.h"

/* The first message at or after an offset, as it is now. */
typedef struct Probe
{
	int64 from;	  /* or NO_OFFSET if the partition has not been probed */
	int64 offset; /* or NO_OFFSET if there is no such message */
	uint32 checksum;
} Probe;

/* What a topic holds.  The offsets are asked for when they are first needed. */
typedef struct TopicWatermarks
{
	Consumer *consumer;
	int count; /* of partitions */
	int64 *first;
	int64 *end;
	Probe *probes; /* for each partition, or NULL */
} TopicWatermarks;

typedef struct FlowOffsets
{
	const Dataset *dataset;
	const Flow *flow;
	const KafkaCall *call;
	TopicWatermarks *watermarks;
	KafkaTopic *topic;
	KafkaOffset **partitions; /* NULL for one that is not in the flow's share */
	bool is_new;			  /* some are not stored */
	bool is_changed;		  /* any may differ from what is stored */
	bool has_grown;			  /* the topic has gained partitions since it was last read */
	int32 vanished;			  /* a partition that it has read and the topic lacks, or -1 */
} FlowOffsets;

extern void topic_watermarks_fetch(TopicWatermarks *watermarks);

extern FlowOffsets *flow_offsets_load(const Dataset *dataset, const Flow *flow,
									  const KafkaCall *call, TopicWatermarks *watermarks,
									  bool starts_over);
extern bool flow_offsets_follows_other_input(const FlowOffsets *flow_offsets);
extern void flow_offsets_move(FlowOffsets *flow_offsets, int64 to, const bool *which);
extern void flow_offsets_start_anew(FlowOffsets *flow_offsets, const bool *which);
extern void flow_offsets_save(const FlowOffsets *flow_offsets);
extern char *flow_offsets_find_gap(const FlowOffsets *flow_offsets, int32 partition);
extern char *flow_offsets_find_mismatch(const FlowOffsets *flow_offsets, int most_partitions);
extern void flow_offsets_refuse(const FlowOffsets *flow_offsets, const char *gap);

extern bool offset_can_be_checked(const KafkaOffset *offset, const TopicWatermarks *watermarks);
extern int64 offset_start(const KafkaOffset *offset, const TopicWatermarks *watermarks);
extern uint32 message_checksum(const Message *message);
extern char *offset_find_mismatch(const KafkaOffset *offset, const Message *message);

#endif
