/*
 * The options and positions of sinks.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "catalog/sink.h"
#include "catalog/sink_topic.h"
#include "catalog/table.h"

/* A row of sink_home. */
typedef struct StoredHome
{
	int32 dataset_id;
	SinkHome home;
} StoredHome;

static const CatalogColumn sink_columns[] = {
	{"dataset_id", COLUMN_INT32, MEMBER(Sink, dataset_id)},
	{"copies", COLUMN_INT32, MEMBER(Sink, copies)},
	{"position", COLUMN_INT64, MEMBER(Sink, position)},
	{"server", COLUMN_TEXT, MEMBER(Sink, server)},
	{"topic", COLUMN_TEXT, MEMBER(Sink, topic)},
	{"shared_topic", COLUMN_TEXT, MEMBER(Sink, shared_topic), NULLABLE},
	{"format", COLUMN_TEXT, MEMBER(Sink, format)},
	{"subject_strategy", COLUMN_TEXT, MEMBER(Sink, subject_strategy)},
	{"topic_config", COLUMN_STRINGS, MEMBER(Sink, topic_config), NULLABLE},
	{"seq_floor", COLUMN_INT64, MEMBER(Sink, seq_floor)},
	{"claim", COLUMN_INT64, MEMBER(Sink, claim)},
	{"takes_over", COLUMN_BOOL, MEMBER(Sink, takes_over)},
	{"lost_topic", COLUMN_TEXT, MEMBER(Sink, lost_topic), NULLABLE},
};

static CatalogTable sink_table = {"sink", "sink_pkey", ROWS_OF(Sink, sink_columns)};

static const CatalogColumn home_columns[] = {
	{"dataset_id", COLUMN_INT32, MEMBER(StoredHome, dataset_id)},
	{"database_oid", COLUMN_OID, MEMBER(StoredHome, home.database_oid)},
	{"timeline", COLUMN_INT64, MEMBER(StoredHome, home.timeline)},
};

static CatalogTable home_table = {"sink_home", "sink_home_pkey", ROWS_OF(StoredHome, home_columns)};

/* A dataset's sink.  If none is stored, the result is all zero but for the id. */
Sink *
sink_get(int32 dataset_id)
{
	Sink *sink = catalog_find(&sink_table, dataset_id, NULL);

	if (sink == NULL)
		sink = palloc0(sizeof(Sink));
	sink->dataset_id = dataset_id;
	return sink;
}

void
sink_save(const Sink *sink)
{
	catalog_save(&sink_table, sink);
}

SinkHome
sink_get_home(int32 dataset_id)
{
	const StoredHome *stored = catalog_find(&home_table, dataset_id, NULL);

	return stored ? stored->home : (SinkHome){InvalidOid};
}

void
sink_save_home(int32 dataset_id, SinkHome home)
{
	catalog_save(&home_table, &(StoredHome){dataset_id, home});
}

/* Delete a sink, with its home and what it knows of its topics. */
void
sink_delete(int32 dataset_id)
{
	(void) catalog_forget(&sink_table, dataset_id, NULL);
	(void) catalog_forget(&home_table, dataset_id, NULL);
	sink_topic_forget(dataset_id, NULL);
}
