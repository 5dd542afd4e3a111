/*
 * What sinks know of their topics.
 */
#ifndef DLT_CATALOG_SINK_TOPIC_H
#define DLT_CATALOG_SINK_TOPIC_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* The position of a topic that has come as far as its sink. */
#define IN_STEP INT64CONST(-1)

/* feeds.sql describes the fields. */
typedef struct SinkTopic
{
	int32 dataset_id;
	char *topic;
	int64 position;
	int held_count;
	int64 *held;
	char *error;
	bool is_doubtful;
	int partitions; /* 0 if its ends are not known */
	int64 *ends;
	int64 start_sum;
	int64 stamp;
	TimestampTz server_start;
	int32 max_bytes;
	List *other_records; /* of int */
	int64 reset_seq;
} SinkTopic;

extern List *sink_topic_list(int32 dataset_id, const char *topic);
extern bool sink_topic_equal(const SinkTopic *a, const SinkTopic *b);
extern void sink_topic_save(const SinkTopic *topic);
extern void sink_topic_forget(int32 dataset_id, const char *topic);

#endif
