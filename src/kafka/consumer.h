/*
 * Reading one topic through a client.
 */
#ifndef DLT_KAFKA_CONSUMER_H
#define DLT_KAFKA_CONSUMER_H

#include "format/message/message.h"
#include "kafka/client.h"

#define NO_OFFSET INT64CONST(-1)

/* Beside times in milliseconds, for consumer_find_offsets(). */
#define AT_EARLIEST ((int64) RD_KAFKA_OFFSET_BEGINNING)
#define AT_LATEST ((int64) RD_KAFKA_OFFSET_END)

/* A message's header_count if the library refuses its headers, as it does over 100,000. */
#define UNREADABLE_HEADERS (-1)

#define CONSUMER_BATCH 64

typedef struct Cleanup
{
	bool is_compacted;
	int64 tombstone_ms; /* a tombstone stays for at least so long */
} Cleanup;

typedef struct Consumer
{
	Client *client;
	char *topic;
	int32 reader_id; /* to be told of its messages while the client is parked */
	int count;		 /* of the partitions that it was started with */
	int64 *next;	 /* for each, where it will go on; NO_OFFSET if it is not read */

	rd_kafka_topic_t *handle;
	rd_kafka_queue_t *queue;
	int64 error_count; /* the client's, when it was started */
	int64 bytes;	   /* given since wake_broker_threads() */
	int64 latest;	   /* the highest timestamp given since it was started, or -1 */
	bool is_announced; /* by consumers_announce() */
	rd_kafka_message_t *current;
	rd_kafka_message_t *batch[CONSUMER_BATCH]; /* taken from the queue together */
	int batch_count;
	int batch_next; /* those before it have been current, and are freed as such */
	Message message;
	int header_room;
	Cleanup cleanup; /* see consumer_find_cleanup() */
	TimestampTz cleanup_at;
} Consumer;

typedef enum ConsumerResult
{
	CONSUMER_EMPTY,
	CONSUMER_MESSAGE,
	CONSUMER_MOVED, /* a partition has gone on past offsets that hold no message */
	CONSUMER_LOST	/* a partition no longer has the offset that was to come next */
} ConsumerResult;

extern Consumer *consumer_open(List **clients, const KafkaServer *server, ClientKind kind,
							   const char *topic, int32 reader_id);
extern int consumer_count_partitions(Consumer *consumer, bool may_be_missing);
extern int64 *consumer_find_offsets(Consumer *consumer, int count, int64 at);
extern const Cleanup *consumer_find_cleanup(Consumer *consumer);
extern bool consumer_is_intact(Consumer *consumer, int count);
extern void consumer_start(Consumer *consumer, int count, const int64 *offsets);
extern void consumer_stop(Consumer *consumer);
extern ConsumerResult consumer_next(Consumer *consumer);
extern bool consumer_has_next_in_partition(const Consumer *consumer, int64 end);
extern void consumer_wait(Consumer *consumer, RetryState *retry);
extern void consumers_announce(void (*tell)(int32 reader_id));

#endif
