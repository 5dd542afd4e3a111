/*
 * A call of read_kafka in a query.
 */
#ifndef DLT_SOURCE_MESSAGE_CALL_H
#define DLT_SOURCE_MESSAGE_CALL_H

#include "nodes/parsenodes.h"

#include "format/message/message.h"

#define READ_KAFKA "read_kafka"

typedef struct KafkaCall
{
	char *server;
	List *topics;
	MessageOptions message;
	int64 start; /* as consumer_find_offsets() takes it */
	bool fails_on_error;
	int added_count; /* of its own columns, the last so many are not in its option schema */

	/* Its share of the partitions: those listed, or one in so many, or else all. */
	Bitmapset *partitions;
	int share;
	int share_count;

	TupleDesc desc;	   /* of its rows */
	Bitmapset *wanted; /* the columns that the query reads */
} KafkaCall;

extern KafkaCall *kafka_call_create(char *server, List *options);
extern KafkaCall *kafka_call_of_entry(Query *level, int rtindex);
extern List *kafka_calls_topics(List *calls);
extern bool kafka_call_takes(const KafkaCall *call, int32 partition);
extern int64 kafka_parse_start(const char *name, const char *value);

#endif
