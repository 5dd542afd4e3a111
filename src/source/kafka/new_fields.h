/*
 * Showing a watch what messages have that their call's columns do not take.
 */
#ifndef DLT_SOURCE_KAFKA_NEW_FIELDS_H
#define DLT_SOURCE_KAFKA_NEW_FIELDS_H

#include "growth/watch.h"
#include "source/message/call.h"

typedef struct MessageWatch
{
	Watch *watch; /* NULL if there is nothing to watch for */
	const KafkaCall *call;
	struct Filler *filler;
	bool is_replica; /* of a table that Debezium reads */
	int64 seen_count;
} MessageWatch;

extern MessageWatch message_watch_begin(const Dataset *dataset, const FlowPlan *plan,
										const KafkaCall *call, MessageDecoder *decoder);
extern void message_watch_forget(const MessageWatch *self);
extern char *message_watch_see(MessageWatch *self);

#endif
