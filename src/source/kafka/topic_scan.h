/*
 * One flow's reading of one topic.
 */
#ifndef DLT_SOURCE_KAFKA_TOPIC_SCAN_H
#define DLT_SOURCE_KAFKA_TOPIC_SCAN_H

#include "source/kafka/flow_offsets.h"

/* How far a topic scan has come in one partition. */
typedef struct PartitionScan
{
	int64 last; /* the offset of its last message */
	uint32 last_checksum;
	int64 next;
	int64 new_count; /* of the messages that had never been read */
	bool has_holes;	 /* it has passed untrusted offsets that hold no message */
} PartitionScan;

typedef struct TopicScan
{
	FlowOffsets *flow_offsets; /* as it was before, until topic_scan_end() */
	int stream;				   /* which of the flow's calls of read_kafka this is for */
	PartitionScan *partitions; /* for each partition */
	struct Fetch *fetch;
	bool has_passed_gap; /* in a sink's topic */
} TopicScan;

extern bool topic_scan_begin(TopicScan *scan);
extern const Message *topic_scan_next(TopicScan *scan);
extern bool topic_scan_end(TopicScan *scan);
extern void topic_scan_catch_up(TopicScan *scan);

#endif
