/*
 * Reading one topic through a client.
 */
#ifndef DLT_KAFKA_TAP_H
#define DLT_KAFKA_TAP_H

#include "format/message/message.h"
#include "kafka/client.h"

#define NO_OFFSET INT64CONST(-1)

/* Beside times in milliseconds, for tap_find_offsets(). */
#define AT_EARLIEST ((int64) RD_KAFKA_OFFSET_BEGINNING)
#define AT_LATEST ((int64) RD_KAFKA_OFFSET_END)

/* A message's header_count if the library refuses its headers, as it does over 100,000. */
#define UNREADABLE_HEADERS (-1)

typedef struct Cleanup
{
	bool is_compacted;
	int64 tombstone_ms; /* a tombstone stays for at least so long */
} Cleanup;

typedef struct Tap
{
	Client *client;
	char *topic;
	int32 reader_id; /* to be told of its messages while the client is parked */
	int count;		 /* of the partitions that it was started with */
	int64 *next;	 /* for each, where it will go on; NO_OFFSET if it is not read */

	rd_kafka_topic_t *handle;
	rd_kafka_queue_t *queue;
	int64 troubles; /* the client's, when it was started */
	int64 bytes;	/* given since the brokers were last prompted */
	int64 latest;	/* the highest timestamp given since it was started, or -1 */
	bool is_told;
	rd_kafka_message_t *current;
	rd_kafka_message_t *coming; /* taken from the queue a turn ahead, or NULL */
	Message message;
	int header_room;
	Cleanup cleanup; /* see tap_find_cleanup() */
	TimestampTz cleanup_at;
} Tap;

typedef enum TapResult
{
	TAP_EMPTY,
	TAP_MESSAGE,
	TAP_MOVED, /* a partition has gone on past offsets that hold no message */
	TAP_LOST   /* a partition no longer has the offset that was to come next */
} TapResult;

extern Tap *tap_open(List **clients, const KafkaServer *server, ClientKind kind, const char *topic,
					 int32 reader_id);
extern int tap_count_partitions(Tap *tap, bool may_be_missing);
extern int64 *tap_find_offsets(Tap *tap, int count, int64 at);
extern const Cleanup *tap_find_cleanup(Tap *tap);
extern bool tap_is_intact(Tap *tap, int count);
extern void tap_start(Tap *tap, int count, const int64 *offsets);
extern void tap_stop(Tap *tap);
extern TapResult tap_next(Tap *tap);
extern bool tap_has_sequel(const Tap *tap, int64 end);
extern void tap_wait(Tap *tap, Patience *patience);
extern void taps_tell_of_news(void (*tell)(int32 reader_id));

#endif
