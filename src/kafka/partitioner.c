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

/*
 * CRC-32 by "slicing by 4", since the server's macro waits for one lookup after each byte.  Entry i
 * of table k is the remainder of byte i followed by k zero bytes.
 */
static uint32
hash_crc32(Slice key)
{
	static uint32 tables[4][256];
	static bool has_tables = false;
	const uint8 *at = (const uint8 *) key.data;
	int left = key.length;
	pg_crc32 crc;

	if (!has_tables)
	{
		memcpy(tables[0], pg_crc32_table, sizeof(tables[0]));
		for (int k = 1; k < 4; k++)
		{
			for (int i = 0; i < 256; i++)
				tables[k][i] = (tables[k - 1][i] >> 8) ^ tables[0][tables[k - 1][i] & 0xFF];
		}
		has_tables = true;
	}
	INIT_TRADITIONAL_CRC32(crc);
	for (; left >= 4; left -= 4, at += 4)
		crc = tables[3][(crc ^ at[0]) & 0xFF] ^ tables[2][((crc >> 8) ^ at[1]) & 0xFF] ^
			  tables[1][((crc >> 16) ^ at[2]) & 0xFF] ^ tables[0][(crc >> 24) ^ at[3]];
	COMP_TRADITIONAL_CRC32(crc, at, left);
	FIN_TRADITIONAL_CRC32(crc);
	return crc;
}

/* The library gives its 31-bit hashes only modulo a number, so ask with the largest. */
uint32
partitioner_hash(Partitioner partitioner, Slice key)
{
	if (partitioner == PARTITIONER_MURMUR2)
		return rd_kafka_msg_partitioner_murmur2(NULL, key.data, key.length, PG_INT32_MAX, NULL,
												NULL);
	if (partitioner == PARTITIONER_FNV1A)
		return rd_kafka_msg_partitioner_fnv1a(NULL, key.data, key.length, PG_INT32_MAX, NULL, NULL);
	return hash_crc32(key);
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
