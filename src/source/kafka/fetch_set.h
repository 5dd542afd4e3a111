/*
 * All that one refresh or job takes in from Kafka.
 */
#ifndef DLT_SOURCE_KAFKA_FETCH_SET_H
#define DLT_SOURCE_KAFKA_FETCH_SET_H

#include "source/kafka/flow_offsets.h"

typedef struct FetchSet FetchSet;
typedef struct Fetch Fetch;

/* How far a topic scan has come in one partition. */
typedef struct PartitionScan
{
	int64 last; /* the offset of its last message */
	uint32 last_checksum;
	int64 next;
	int64 new_count; /* of the messages that had never been read */
	bool has_holes;	 /* it has passed untrusted offsets that hold no message */
} PartitionScan;

/* One flow's reading of one topic. */
typedef struct TopicScan
{
	FlowOffsets *flow_offsets; /* as it was before, until topic_scan_end() */
	int stream;				   /* which of the flow's calls of read_kafka this is for */
	PartitionScan *partitions; /* for each partition */
	Fetch *fetch;
	bool has_passed_gap; /* in a sink's topic */
} TopicScan;

extern FetchSet *fetch_set_create(bool is_continuous);
extern void fetch_set_add(FetchSet *fetch_set, const Dataset *dataset, const Flow *flow,
						  List *calls, bool starts_over);
extern List *fetch_set_scans(const FetchSet *fetch_set, const Flow *flow);
extern bool fetch_set_has_more(const FetchSet *fetch_set);
extern void fetch_set_end(FetchSet *fetch_set);

extern bool topic_scan_begin(TopicScan *scan);
extern const Message *topic_scan_next(TopicScan *scan);
extern bool topic_scan_end(TopicScan *scan);
extern void topic_scan_catch_up(TopicScan *scan);

#endif
