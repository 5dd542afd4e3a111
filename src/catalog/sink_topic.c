/*
 * What sinks know of their topics.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/sink_topic.h"
#include "catalog/table.h"
#include "util/names.h"

enum
{
	COL_DATASET_ID,
	COL_TOPIC,
	COL_POSITION,
	COL_HELD,
	COL_ERROR,
	COL_IS_DOUBTFUL,
	COL_ENDS,
	COL_START_SUM,
	COL_STAMP,
	COL_SERVER_START,
	COL_MAX_BYTES,
	COL_OTHER_RECORDS,
	COL_RESET_SEQ
};

static void
open_topics(CatalogScan *scan, int32 dataset_id, const char *topic)
{
	catalog_open(scan, "sink_topic", "sink_topic_pkey");
	catalog_where(scan, COL_DATASET_ID, Int32GetDatum(dataset_id));
	if (topic != NULL)
		catalog_where(scan, COL_TOPIC, CStringGetTextDatum(topic));
}

static SinkTopic *
from_row(const CatalogRow *row)
{
	SinkTopic *topic = palloc(sizeof(SinkTopic));

	topic->dataset_id = DatumGetInt32(row->values[COL_DATASET_ID]);
	topic->topic = catalog_get_text(row, COL_TOPIC);
	topic->position = row->nulls[COL_POSITION] ? IN_STEP : DatumGetInt64(row->values[COL_POSITION]);
	topic->held = catalog_get_counts(row, COL_HELD, &topic->held_count);
	topic->error = catalog_get_text(row, COL_ERROR);
	topic->is_doubtful = DatumGetBool(row->values[COL_IS_DOUBTFUL]);
	topic->ends = catalog_get_counts(row, COL_ENDS, &topic->partitions);
	topic->start_sum = DatumGetInt64(row->values[COL_START_SUM]);
	topic->stamp = DatumGetInt64(row->values[COL_STAMP]);
	topic->server_start = DatumGetTimestampTz(row->values[COL_SERVER_START]);
	topic->max_bytes = DatumGetInt32(row->values[COL_MAX_BYTES]);
	topic->other_records = catalog_get_integers(row, COL_OTHER_RECORDS);
	topic->reset_seq = DatumGetInt64(row->values[COL_RESET_SEQ]);
	return topic;
}

/* The stored state of a sink's topic, or with NULL of all, in the order of their names' bytes. */
List *
sink_topic_list(int32 dataset_id, const char *topic)
{
	List *topics = NIL;
	CatalogScan scan;

	open_topics(&scan, dataset_id, topic);
	while (catalog_next(&scan))
		topics = lappend(topics, from_row(&scan.row));
	catalog_close(&scan);
	return topics;
}

static bool
numbers_equal(const int64 *a, int a_count, const int64 *b, int b_count)
{
	return a_count == b_count && (a_count == 0 || memcmp(a, b, sizeof(int64) * a_count) == 0);
}

/* For two states of one topic. */
bool
sink_topic_equal(const SinkTopic *a, const SinkTopic *b)
{
	return a->position == b->position &&
		   numbers_equal(a->held, a->held_count, b->held, b->held_count) &&
		   string_equal(a->error, b->error) && a->is_doubtful == b->is_doubtful &&
		   numbers_equal(a->ends, a->partitions, b->ends, b->partitions) &&
		   a->start_sum == b->start_sum && a->stamp == b->stamp &&
		   a->server_start == b->server_start && a->max_bytes == b->max_bytes &&
		   equal(a->other_records, b->other_records) && a->reset_seq == b->reset_seq;
}

void
sink_topic_save(const SinkTopic *topic)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[COL_DATASET_ID] = Int32GetDatum(topic->dataset_id);
	catalog_set_text(&row, COL_TOPIC, topic->topic);
	row.values[COL_POSITION] = Int64GetDatum(topic->position);
	row.nulls[COL_POSITION] = topic->position == IN_STEP;
	catalog_set_counts(&row, COL_HELD, topic->held, topic->held_count);
	catalog_set_text(&row, COL_ERROR, topic->error);
	row.values[COL_IS_DOUBTFUL] = BoolGetDatum(topic->is_doubtful);
	catalog_set_counts(&row, COL_ENDS, topic->ends, topic->partitions);
	row.values[COL_START_SUM] = Int64GetDatum(topic->start_sum);
	row.values[COL_STAMP] = Int64GetDatum(topic->stamp);
	row.values[COL_SERVER_START] = TimestampTzGetDatum(topic->server_start);
	row.values[COL_MAX_BYTES] = Int32GetDatum(topic->max_bytes);
	catalog_set_integers(&row, COL_OTHER_RECORDS, topic->other_records);
	row.values[COL_RESET_SEQ] = Int64GetDatum(topic->reset_seq);

	open_topics(&scan, topic->dataset_id, topic->topic);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

/* Delete the stored state of a sink's topic, or with NULL of all. */
void
sink_topic_forget(int32 dataset_id, const char *topic)
{
	CatalogScan scan;

	open_topics(&scan, dataset_id, topic);
	(void) catalog_delete_all(&scan);
}
