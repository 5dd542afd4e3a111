/*
 * The options and positions of sinks.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "catalog/sink.h"
#include "catalog/sink_topic.h"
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
	COL_TOPIC_CONFIG,
	COL_SEQ_FLOOR,
	COL_CLAIM,
	COL_TAKES_OVER,
	COL_LOST_TOPIC
};

enum
{
	HOME_DATASET_ID,
	HOME_DATABASE_OID,
	HOME_TIMELINE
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
		sink->seq_floor = DatumGetInt64(scan.row.values[COL_SEQ_FLOOR]);
		sink->claim = DatumGetInt64(scan.row.values[COL_CLAIM]);
		sink->takes_over = DatumGetBool(scan.row.values[COL_TAKES_OVER]);
		sink->lost_topic = catalog_get_text(&scan.row, COL_LOST_TOPIC);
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
	row.values[COL_SEQ_FLOOR] = Int64GetDatum(sink->seq_floor);
	row.values[COL_CLAIM] = Int64GetDatum(sink->claim);
	row.values[COL_TAKES_OVER] = BoolGetDatum(sink->takes_over);
	catalog_set_text(&row, COL_LOST_TOPIC, sink->lost_topic);

	open_one(&scan, sink->dataset_id);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

static void
open_home(CatalogScan *scan, int32 dataset_id)
{
	catalog_open(scan, "sink_home", "sink_home_pkey");
	catalog_where(scan, HOME_DATASET_ID, Int32GetDatum(dataset_id));
}

SinkHome
sink_get_home(int32 dataset_id)
{
	SinkHome home = {InvalidOid};
	CatalogScan scan;

	open_home(&scan, dataset_id);
	if (catalog_next(&scan))
	{
		home.database_oid = DatumGetObjectId(scan.row.values[HOME_DATABASE_OID]);
		home.timeline = DatumGetInt64(scan.row.values[HOME_TIMELINE]);
	}
	catalog_close(&scan);
	return home;
}

void
sink_save_home(int32 dataset_id, SinkHome home)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[HOME_DATASET_ID] = Int32GetDatum(dataset_id);
	row.values[HOME_DATABASE_OID] = ObjectIdGetDatum(home.database_oid);
	row.values[HOME_TIMELINE] = Int64GetDatum(home.timeline);

	open_home(&scan, dataset_id);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

/* With what it knows of its topics. */
void
sink_delete(int32 dataset_id)
{
	CatalogScan scan;

	open_one(&scan, dataset_id);
	(void) catalog_delete_all(&scan);
	open_home(&scan, dataset_id);
	(void) catalog_delete_all(&scan);
	sink_topic_forget(dataset_id, NULL);
}
