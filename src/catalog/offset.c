/*
 * The offsets that flows have reached in Kafka's topics.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/offset.h"
#include "catalog/table.h"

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
	COL_LOGGED_AT
};

static void
open_flow(CatalogScan *scan, int32 flow_id, const char *topic)
{
	catalog_open(scan, "kafka_offset", "kafka_offset_pkey");
	catalog_where(scan, COL_FLOW_ID, Int32GetDatum(flow_id));
	if (topic != NULL)
		catalog_where(scan, COL_TOPIC, CStringGetTextDatum(topic));
}

/* In the order of their partitions. */
List *
offset_list(int32 flow_id, const char *topic)
{
	List *offsets = NIL;
	CatalogScan scan;

	open_flow(&scan, flow_id, topic);
	while (catalog_next(&scan))
	{
		const Datum *values = scan.row.values;
		KafkaOffset *offset = palloc(sizeof(KafkaOffset));

		offset->flow_id = flow_id;
		offset->topic = catalog_get_text(&scan.row, COL_TOPIC);
		offset->partition = DatumGetInt32(values[COL_PARTITION]);
		offset->last_checksum = DatumGetUInt32(values[COL_LAST_CHECKSUM]);
		offset->first = DatumGetInt64(values[COL_FIRST]);
		offset->next = DatumGetInt64(values[COL_NEXT]);
		offset->end = DatumGetInt64(values[COL_END]);
		offset->last = DatumGetInt64(values[COL_LAST]);
		offset->log_position = DatumGetInt64(values[COL_LOG_POSITION]);
		offset->logged_at = DatumGetTimestampTz(values[COL_LOGGED_AT]);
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
	row.values[COL_LOG_POSITION] = Int64GetDatum(offset->log_position);
	catalog_set_nonzero(&row, COL_LOGGED_AT, offset->logged_at);

	open_flow(&scan, offset->flow_id, offset->topic);
	catalog_where(&scan, COL_PARTITION, row.values[COL_PARTITION]);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

/* Those in one topic, or with NULL in all. */
void
offset_forget_all(int32 flow_id, const char *topic)
{
	CatalogScan scan;

	open_flow(&scan, flow_id, topic);
	(void) catalog_delete_all(&scan);
}
