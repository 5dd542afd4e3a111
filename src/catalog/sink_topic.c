/*
 * What sinks know of their topics.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "catalog/sink_topic.h"
#include "catalog/table.h"
#include "util/names.h"

static const CatalogColumn topic_columns[] = {
	{"dataset_id", COLUMN_INT32, MEMBER(SinkTopic, dataset_id)},
	{"topic", COLUMN_TEXT, MEMBER(SinkTopic, topic)},
	{"position", COLUMN_INT64, MEMBER(SinkTopic, position), NULLABLE, .null_value = IN_STEP},
	{"held", COLUMN_INT64S, MEMBER(SinkTopic, held), NULLABLE,
	 .length_offset = offsetof(SinkTopic, held_count)},
	{"error", COLUMN_TEXT, MEMBER(SinkTopic, error), NULLABLE},
	{"is_doubtful", COLUMN_BOOL, MEMBER(SinkTopic, is_doubtful)},
	{"ends", COLUMN_INT64S, MEMBER(SinkTopic, ends), NULLABLE,
	 .length_offset = offsetof(SinkTopic, partitions)},
	{"start_sum", COLUMN_INT64, MEMBER(SinkTopic, start_sum)},
	{"stamp", COLUMN_INT64, MEMBER(SinkTopic, stamp)},
	{"server_start", COLUMN_TIME, MEMBER(SinkTopic, server_start)},
	{"max_bytes", COLUMN_INT32, MEMBER(SinkTopic, max_bytes)},
	{"other_records", COLUMN_INTEGERS, MEMBER(SinkTopic, other_records), NULLABLE},
	{"reset_seq", COLUMN_INT64, MEMBER(SinkTopic, reset_seq)},
};

static CatalogTable topic_table = {"sink_topic", "sink_topic_pkey",
								   ROWS_OF(SinkTopic, topic_columns)};

/* The stored state of a sink's topic, or with NULL of all, in the order of their names' bytes. */
List *
sink_topic_list(int32 dataset_id, const char *topic)
{
	return catalog_list(&topic_table, dataset_id, topic);
}

static bool
numbers_equal(const int64 *a, int a_count, const int64 *b, int b_count)
{
	return a_count == b_count && (a_count == 0 || memcmp(a, b, sizeof(int64) * a_count) == 0);
}

/* Are two states of one topic the same? */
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
	catalog_save(&topic_table, topic);
}

/* Delete the stored state of a sink's topic, or with NULL of all. */
void
sink_topic_forget(int32 dataset_id, const char *topic)
{
	(void) catalog_forget(&topic_table, dataset_id, topic);
}
