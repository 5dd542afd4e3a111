/*
 * The offsets that flows have reached in Kafka's topics, and the ranks that they have given.
 * Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "catalog/offset.h"
#include "catalog/table.h"
#include "util/compat.h"

#define WORDS(type) ((int) (sizeof(type) / sizeof(int64)))

/* For the columns that are null in rows from version 0.1.0. */
#define NOT_STORED PG_INT64_MIN

/* A row of kafka_event. */
typedef struct EventBatch
{
	int32 flow_id;
	const char *topic;
	int64 end_number;
	const int64 *words; /* of RankedEvent */
	int word_count;
} EventBatch;

static void
load_words(Datum array, void *ranks, int count)
{
	int length;
	const int64 *words = int64s_from_array(array, &length);

	memcpy(ranks, words, sizeof(int64) * Min(length, count));
}

/* Most words are zero unless the messages are change events, so trailing zeros are left out. */
static Datum
store_words(const int64 *words, int count)
{
	while (count > 0 && words[count - 1] == 0)
		count--;
	return int64s_to_array(words, count);
}

static void
load_partition_ranks(Datum array, void *ranks)
{
	load_words(array, ranks, WORDS(PartitionRanks));
}

static Datum
store_partition_ranks(const void *ranks)
{
	return store_words(ranks, WORDS(PartitionRanks));
}

static void
load_topic_ranks(Datum array, void *ranks)
{
	load_words(array, ranks, WORDS(TopicRanks));
}

static Datum
store_topic_ranks(const void *ranks)
{
	return store_words(ranks, WORDS(TopicRanks));
}

static const ColumnCodec partition_ranks = {INT8ARRAYOID, sizeof(PartitionRanks),
											load_partition_ranks, store_partition_ranks};
static const ColumnCodec topic_ranks = {INT8ARRAYOID, sizeof(TopicRanks), load_topic_ranks,
										store_topic_ranks};

/* The column ranks repeats log_position, which is all that a row from version 0.1.0 has. */
static const CatalogColumn offset_columns[] = {
	{"flow_id", COLUMN_INT32, MEMBER(KafkaOffset, flow_id)},
	{"topic", COLUMN_TEXT, MEMBER(KafkaOffset, topic)},
	{"partition", COLUMN_INT32, MEMBER(KafkaOffset, partition)},
	{"last_checksum", COLUMN_INT32, MEMBER(KafkaOffset, last_checksum)},
	{"first_offset", COLUMN_INT64, MEMBER(KafkaOffset, first)},
	{"next_offset", COLUMN_INT64, MEMBER(KafkaOffset, next)},
	{"end_offset", COLUMN_INT64, MEMBER(KafkaOffset, end)},
	{"last_offset", COLUMN_INT64, MEMBER(KafkaOffset, last)},
	{"log_position", COLUMN_INT64, MEMBER(KafkaOffset, ranks.mark.position)},
	{"logged_at", COLUMN_TIME, MEMBER(KafkaOffset, logged_at), NULLABLE},
	{"furthest_offset", COLUMN_INT64, MEMBER(KafkaOffset, furthest), NULLABLE,
	 .null_value = NOT_STORED},
	{"trusted_offset", COLUMN_INT64, MEMBER(KafkaOffset, trusted), NULLABLE,
	 .null_value = NOT_STORED},
	{"message_count", COLUMN_INT64, MEMBER(KafkaOffset, message_count), NULLABLE,
	 .null_value = UNCOUNTED},
	{"ranks", COLUMN_CUSTOM, MEMBER(KafkaOffset, ranks), NULLABLE, .codec = &partition_ranks},
};

static CatalogTable offset_table = {"kafka_offset", "kafka_offset_pkey",
									ROWS_OF(KafkaOffset, offset_columns)};

static const CatalogColumn topic_columns[] = {
	{"flow_id", COLUMN_INT32, MEMBER(KafkaTopic, flow_id)},
	{"topic", COLUMN_TEXT, MEMBER(KafkaTopic, name)},
	{"partition_count", COLUMN_INT32, MEMBER(KafkaTopic, partition_count)},
	{"is_of_sink", COLUMN_BOOL, MEMBER(KafkaTopic, is_of_sink)},
	{"needs_floor", COLUMN_BOOL, MEMBER(KafkaTopic, needs_floor)},
	{"has_holes", COLUMN_BOOL, MEMBER(KafkaTopic, has_holes)},
	{"caught_up_at", COLUMN_TIME, MEMBER(KafkaTopic, caught_up_at), NULLABLE},
	{"ranks", COLUMN_CUSTOM, MEMBER(KafkaTopic, ranks), NULLABLE, .codec = &topic_ranks},
};

static CatalogTable topic_table = {"kafka_topic", "kafka_topic_pkey",
								   ROWS_OF(KafkaTopic, topic_columns)};

static const CatalogColumn batch_columns[] = {
	{"flow_id", COLUMN_INT32, MEMBER(EventBatch, flow_id)},
	{"topic", COLUMN_TEXT, MEMBER(EventBatch, topic)},
	{"end_number", COLUMN_INT64, MEMBER(EventBatch, end_number)},
	{"events", COLUMN_INT64S, MEMBER(EventBatch, words),
	 .length_offset = offsetof(EventBatch, word_count)},
};

static CatalogTable batch_table = {"kafka_event", "kafka_event_pkey",
								   ROWS_OF(EventBatch, batch_columns)};

/* A flow's offsets in one topic, or with NULL in all, in the order of topic and partition. */
List *
offset_list(int32 flow_id, const char *topic)
{
	List *offsets = catalog_list(&offset_table, flow_id, topic);

	foreach_ptr(KafkaOffset, offset, offsets)
	{
		offset->furthest = Max(offset->furthest, offset->next);
		offset->trusted = Max(offset->trusted, offset->next);
	}
	return offsets;
}

void
offset_save(const KafkaOffset *offset)
{
	catalog_save(&offset_table, offset);
}

void
offset_forget_partitions(int32 flow_id, const char *topic)
{
	(void) catalog_forget(&offset_table, flow_id, topic);
}

/* Delete all that a flow has stored of one topic, or with NULL of all. */
void
offset_forget_all(int32 flow_id, const char *topic)
{
	(void) catalog_forget(&offset_table, flow_id, topic);
	(void) catalog_forget(&topic_table, flow_id, topic);
	(void) catalog_forget(&batch_table, flow_id, topic);
}

/* NULL if there is none. */
KafkaTopic *
offset_find_topic(int32 flow_id, const char *name)
{
	return catalog_find(&topic_table, flow_id, name);
}

void
offset_save_topic(const KafkaTopic *topic)
{
	catalog_save(&topic_table, topic);
}

/* Store the events in one row, numbered from first on. */
void
offset_add_events(const KafkaTopic *topic, int64 first, const RankedEvent *events, int count)
{
	EventBatch batch = {topic->flow_id, topic->name, first + count, (const int64 *) events,
						count * WORDS(RankedEvent)};

	if (count > 0)
		catalog_insert(&batch_table, &batch);
}

/* Visit a topic's stored events in order.  Call in a short-lived memory context. */
void
offset_visit_events(const KafkaTopic *topic, EventVisitor visitor, void *arg)
{
	CatalogScan scan;
	EventBatch batch;

	catalog_open_for(&scan, &batch_table, topic->flow_id, topic->name);
	while (catalog_next(&scan, &batch))
	{
		const RankedEvent *events = (const RankedEvent *) batch.words;
		int count = batch.word_count / WORDS(RankedEvent);

		for (int i = 0; i < count; i++)
			visitor(batch.end_number - count + i, &events[i], arg);
	}
	catalog_close(&scan);
}

/* Delete the rows that have only events before this number. */
void
offset_forget_events(const KafkaTopic *topic, int64 before)
{
	EventBatch batch = {0};
	CatalogScan scan;

	catalog_open_for(&scan, &batch_table, topic->flow_id, topic->name);
	while (catalog_next(&scan, NULL))
	{
		catalog_read_member(&scan, &batch, &batch.end_number);
		if (batch.end_number > before)
			break;
		catalog_delete(&scan);
	}
	catalog_close(&scan);
}
