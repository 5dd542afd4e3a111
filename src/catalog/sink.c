/*
 * The options and positions of sinks.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "catalog/sink.h"
#include "catalog/table.h"

enum
{
	COL_DATASET_ID,
	COL_COPIES,
	COL_POSITION,
	COL_SERVER,
	COL_TOPIC,
	COL_SHARED_TOPIC,
	COL_FORMAT,
	COL_SUBJECT_STRATEGY,
	COL_TOPIC_CONFIG
};

static void
open_one(CatalogScan *scan, int32 dataset_id)
{
	catalog_open(scan, "sink", "sink_pkey");
	catalog_where(scan, COL_DATASET_ID, Int32GetDatum(dataset_id));
}

/* All zero but for the id, if there is none. */
Sink *
sink_get(int32 dataset_id)
{
	Sink *sink = palloc0(sizeof(Sink));
	CatalogScan scan;

	sink->dataset_id = dataset_id;
	open_one(&scan, dataset_id);
	if (catalog_next(&scan))
	{
		sink->copies = DatumGetInt32(scan.row.values[COL_COPIES]);
		sink->position = DatumGetInt64(scan.row.values[COL_POSITION]);
		sink->server = catalog_get_text(&scan.row, COL_SERVER);
		sink->topic = catalog_get_text(&scan.row, COL_TOPIC);
		sink->shared_topic = catalog_get_text(&scan.row, COL_SHARED_TOPIC);
		sink->format = catalog_get_text(&scan.row, COL_FORMAT);
		sink->subject_strategy = catalog_get_text(&scan.row, COL_SUBJECT_STRATEGY);
		sink->topic_config = catalog_get_strings(&scan.row, COL_TOPIC_CONFIG);
	}
	catalog_close(&scan);
	return sink;
}

void
sink_save(const Sink *sink)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[COL_DATASET_ID] = Int32GetDatum(sink->dataset_id);
	row.values[COL_COPIES] = Int32GetDatum(sink->copies);
	row.values[COL_POSITION] = Int64GetDatum(sink->position);
	catalog_set_text(&row, COL_SERVER, sink->server);
	catalog_set_text(&row, COL_TOPIC, sink->topic);
	catalog_set_text(&row, COL_SHARED_TOPIC, sink->shared_topic);
	catalog_set_text(&row, COL_FORMAT, sink->format);
	catalog_set_text(&row, COL_SUBJECT_STRATEGY, sink->subject_strategy);
	catalog_set_strings(&row, COL_TOPIC_CONFIG, sink->topic_config);

	open_one(&scan, sink->dataset_id);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

void
sink_delete(int32 dataset_id)
{
	CatalogScan scan;

	open_one(&scan, dataset_id);
	(void) catalog_delete_all(&scan);
}
