/*
 * The offsets that flows have reached in Kafka's topics.
 */
#ifndef DLT_OFFSET_H
#define DLT_OFFSET_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* offsets.sql describes the fields. */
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
	int64 log_position;
	TimestampTz logged_at;
} KafkaOffset;

extern List *offset_list(int32 flow_id, const char *topic);
extern void offset_save(const KafkaOffset *offset);
extern void offset_forget_all(int32 flow_id, const char *topic);

#endif
