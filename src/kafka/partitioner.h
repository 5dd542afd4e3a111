/*
 * The rules by which Kafka's clients choose a key's partition.
 */
#ifndef DLT_KAFKA_PARTITIONER_H
#define DLT_KAFKA_PARTITIONER_H

#include "format/message/message.h"

/* The catalog stores sets of these, with a bit for each. */
typedef enum Partitioner
{
	PARTITIONER_MURMUR2, /* Java's, and so Kafka Connect's */
	PARTITIONER_CRC32,	 /* librdkafka's */
	PARTITIONER_FNV1A,	 /* Sarama's */
	PARTITIONER_COUNT
} Partitioner;

#define ALL_PARTITIONERS ((1 << PARTITIONER_COUNT) - 1)

extern uint32 partitioner_hash(Partitioner partitioner, Slice key);
extern int partitioners_refute(int refuted, const Message *message, int partition_count);

#endif
