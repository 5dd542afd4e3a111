/*
 * The rules by which Kafka's clients choose a key's partition.
 *
 * Each takes a hash of the key modulo the number of partitions.  So if one rule explains every
 * message of a topic, no key is in two partitions.
 */
#include "postgres.h"

#include <librdkafka/rdkafka.h>

#include "utils/pg_crc.h"

#include "kafka/partitioner.h"

/* The library gives its 31-bit hashes only modulo a number, so ask with the largest. */
uint32
partitioner_hash(Partitioner partitioner, Slice key)
{
	pg_crc32 crc;

	if (partitioner == PARTITIONER_MURMUR2)
		return rd_kafka_msg_partitioner_murmur2(NULL, key.data, key.length, PG_INT32_MAX, NULL,
												NULL);
	if (partitioner == PARTITIONER_FNV1A)
		return rd_kafka_msg_partitioner_fnv1a(NULL, key.data, key.length, PG_INT32_MAX, NULL, NULL);
	INIT_TRADITIONAL_CRC32(crc);
	COMP_TRADITIONAL_CRC32(crc, key.data, key.length);
	FIN_TRADITIONAL_CRC32(crc);
	return crc;
}

/* Add to a set the partitioners that would have put the message, which has a key, elsewhere. */
int
partitioners_refute(int refuted, const Message *message, int partition_count)
{
	for (int i = 0; i < PARTITIONER_COUNT; i++)
	{
		if ((refuted & (1 << i)) == 0 &&
			(int32) (partitioner_hash(i, message->key) % partition_count) != message->partition)
			refuted |= 1 << i;
	}
	return refuted;
}
