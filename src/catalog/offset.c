/*
 * The offsets that flows have reached in Kafka's topics, and the ranks that they have given.
 * Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/offset.h"
#include "catalog/table.h"

#define WORDS(type) ((int) (sizeof(type) / sizeof(int64)))

/* All three tables start with the first two. */
enum
{
	COL_FLOW_ID,
	COL_TOPIC,
	COL_PARTITION,
	COL_LAST_CHECKSUM,
	COL_FIRST,
	COL_NEXT,
	COL_END,
	COL_LAST,
	COL_LOG_POSITION,
	COL_LOGGED_AT,
	COL_FURTHEST,
	COL_TRUSTED,
	COL_MESSAGE_COUNT,
	COL_RANKS
};

enum
{
	TOPIC_PARTITION_COUNT = COL_TOPIC + 1,
	TOPIC_IS_OF_SINK,
	TOPIC_NEEDS_FLOOR,
	TOPIC_HAS_HOLES,
	TOPIC_CAUGHT_UP_AT,
	TOPIC_RANKS
};

enum
{
	EVENT_END_NUMBER = COL_TOPIC + 1,
	EVENT_EVENTS
};

static void
open_flow(CatalogScan *scan, const char *table, int32 flow_id, const char *topic)
{
	catalog_open(scan, table, psprintf("%s_pkey", table));
	catalog_where(scan, COL_FLOW_ID, Int32GetDatum(flow_id));
	if (topic != NULL)
		catalog_where(scan, COL_TOPIC, CStringGetTextDatum(topic));
}

static void
get_words(const CatalogRow *row, int column, void *to, int count)
{
	int length;
	const int64 *words = catalog_get_counts(row, column, &length);

	memcpy(to, words, sizeof(int64) * Min(length, count));
}

/* Most are zero unless the messages are change events, and those at the end are left out. */
static void
set_words(CatalogRow *row, int column, const void *from, int count)
{
	const int64 *words = from;

	while (count > 0 && words[count - 1] == 0)
		count--;
	catalog_set_counts(row, column, words, count);
}

/* In the order of their partitions. */
List *
offset_list(int32 flow_id, const char *topic)
{
	List *offsets = NIL;
	CatalogScan scan;

	open_flow(&scan, "kafka_offset", flow_id, topic);
	while (catalog_next(&scan))
	{
		const Datum *values = scan.row.values;
		KafkaOffset *offset = palloc0(sizeof(KafkaOffset));

		offset->flow_id = flow_id;
		offset->topic = catalog_get_text(&scan.row, COL_TOPIC);
		offset->partition = DatumGetInt32(values[COL_PARTITION]);
		offset->last_checksum = DatumGetUInt32(values[COL_LAST_CHECKSUM]);
		offset->first = DatumGetInt64(values[COL_FIRST]);
		offset->next = DatumGetInt64(values[COL_NEXT]);
		offset->end = DatumGetInt64(values[COL_END]);
		offset->last = DatumGetInt64(values[COL_LAST]);
		offset->logged_at = DatumGetTimestampTz(values[COL_LOGGED_AT]);
		offset->furthest = Max(DatumGetInt64(values[COL_FURTHEST]), offset->next);
		offset->trusted = Max(DatumGetInt64(values[COL_TRUSTED]), offset->next);
		offset->message_count = scan.row.nulls[COL_MESSAGE_COUNT] ?
									UNCOUNTED :
									DatumGetInt64(values[COL_MESSAGE_COUNT]);
		get_words(&scan.row, COL_RANKS, &offset->ranks, WORDS(PartitionRanks));
		offset->ranks.mark.position = DatumGetInt64(values[COL_LOG_POSITION]);
		offsets = lappend(offsets, offset);
	}
	catalog_close(&scan);
	return offsets;
}

void
offset_save(const KafkaOffset *offset)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[COL_FLOW_ID] = Int32GetDatum(offset->flow_id);
	catalog_set_text(&row, COL_TOPIC, offset->topic);
	row.values[COL_PARTITION] = Int32GetDatum(offset->partition);
	row.values[COL_LAST_CHECKSUM] = Int32GetDatum((int32) offset->last_checksum);
	row.values[COL_FIRST] = Int64GetDatum(offset->first);
	row.values[COL_NEXT] = Int64GetDatum(offset->next);
	row.values[COL_END] = Int64GetDatum(offset->end);
	row.values[COL_LAST] = Int64GetDatum(offset->last);
	row.values[COL_LOG_POSITION] = Int64GetDatum(offset->ranks.mark.position);
	catalog_set_nonzero(&row, COL_LOGGED_AT, offset->logged_at);
	row.values[COL_FURTHEST] = Int64GetDatum(offset->furthest);
	row.values[COL_TRUSTED] = Int64GetDatum(offset->trusted);
	row.values[COL_MESSAGE_COUNT] = Int64GetDatum(offset->message_count);
	row.nulls[COL_MESSAGE_COUNT] = offset->message_count == UNCOUNTED;
	set_words(&row, COL_RANKS, &offset->ranks, WORDS(PartitionRanks));

	open_flow(&scan, "kafka_offset", offset->flow_id, offset->topic);
	catalog_where(&scan, COL_PARTITION, row.values[COL_PARTITION]);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

static void
forget(const char *table, int32 flow_id, const char *topic)
{
	CatalogScan scan;

	open_flow(&scan, table, flow_id, topic);
	(void) catalog_delete_all(&scan);
}

void
offset_forget_partitions(int32 flow_id, const char *topic)
{
	forget("kafka_offset", flow_id, topic);
}

/* All that is stored of one topic, or with NULL of all. */
void
offset_forget_all(int32 flow_id, const char *topic)
{
	forget("kafka_offset", flow_id, topic);
	forget("kafka_topic", flow_id, topic);
	forget("kafka_event", flow_id, topic);
}

/* NULL if there is none. */
KafkaTopic *
offset_find_topic(int32 flow_id, const char *name)
{
	KafkaTopic *topic = NULL;
	CatalogScan scan;

	open_flow(&scan, "kafka_topic", flow_id, name);
	if (catalog_next(&scan))
	{
		const Datum *values = scan.row.values;

		topic = palloc0(sizeof(KafkaTopic));
		topic->flow_id = flow_id;
		topic->name = pstrdup(name);
		topic->partition_count = DatumGetInt32(values[TOPIC_PARTITION_COUNT]);
		topic->is_of_sink = DatumGetBool(values[TOPIC_IS_OF_SINK]);
		topic->needs_floor = DatumGetBool(values[TOPIC_NEEDS_FLOOR]);
		topic->has_holes = DatumGetBool(values[TOPIC_HAS_HOLES]);
		topic->caught_up_at = DatumGetTimestampTz(values[TOPIC_CAUGHT_UP_AT]);
		get_words(&scan.row, TOPIC_RANKS, &topic->ranks, WORDS(TopicRanks));
	}
	catalog_close(&scan);
	return topic;
}

void
offset_save_topic(const KafkaTopic *topic)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[COL_FLOW_ID] = Int32GetDatum(topic->flow_id);
	catalog_set_text(&row, COL_TOPIC, topic->name);
	row.values[TOPIC_PARTITION_COUNT] = Int32GetDatum(topic->partition_count);
	row.values[TOPIC_IS_OF_SINK] = BoolGetDatum(topic->is_of_sink);
	row.values[TOPIC_NEEDS_FLOOR] = BoolGetDatum(topic->needs_floor);
	row.values[TOPIC_HAS_HOLES] = BoolGetDatum(topic->has_holes);
	catalog_set_nonzero(&row, TOPIC_CAUGHT_UP_AT, topic->caught_up_at);
	set_words(&row, TOPIC_RANKS, &topic->ranks, WORDS(TopicRanks));

	open_flow(&scan, "kafka_topic", topic->flow_id, topic->name);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

/* Store the events in one row, numbered from first on. */
void
offset_add_events(const KafkaTopic *topic, int64 first, const RankedEvent *events, int count)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[COL_FLOW_ID] = Int32GetDatum(topic->flow_id);
	catalog_set_text(&row, COL_TOPIC, topic->name);
	row.values[EVENT_END_NUMBER] = Int64GetDatum(first + count);
	catalog_set_counts(&row, EVENT_EVENTS, (const int64 *) events, count * WORDS(RankedEvent));
	open_flow(&scan, "kafka_event", topic->flow_id, topic->name);
	catalog_insert(&scan, &row);
	catalog_close(&scan);
}

/* Call in a short-lived memory context. */
void
offset_visit_events(const KafkaTopic *topic, EventVisitor visitor, void *arg)
{
	CatalogScan scan;

	open_flow(&scan, "kafka_event", topic->flow_id, topic->name);
	while (catalog_next(&scan))
	{
		int length;
		const RankedEvent *events =
			(RankedEvent *) catalog_get_counts(&scan.row, EVENT_EVENTS, &length);
		int count = length / WORDS(RankedEvent);

		for (int i = 0; i < count; i++)
			visitor(DatumGetInt64(scan.row.values[EVENT_END_NUMBER]) - count + i, &events[i], arg);
	}
	catalog_close(&scan);
}

/* Delete the rows that have only events before this number. */
void
offset_forget_events(const KafkaTopic *topic, int64 before)
{
	CatalogScan scan;

	open_flow(&scan, "kafka_event", topic->flow_id, topic->name);
	while (catalog_next(&scan) && DatumGetInt64(scan.row.values[EVENT_END_NUMBER]) <= before)
		catalog_delete(&scan);
	catalog_close(&scan);
}
