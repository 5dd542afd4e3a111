/*
 * The ranges of numbers that a feed has given out.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/era.h"
#include "catalog/table.h"

enum
{
	COL_DATASET_ID,
	COL_FIRST_SEQ,
	COL_LAST_SEQ,
	COL_SERVER_START,
	COL_DATABASE_OID,
	COL_TABLE_OID
};

static void
open_eras(CatalogScan *scan, int32 dataset_id)
{
	catalog_open(scan, "feed_era", "feed_era_pkey");
	catalog_where(scan, COL_DATASET_ID, Int32GetDatum(dataset_id));
}

/*
 * The last era that begins no later than just after this seq, or NULL.  Without a snapshot, the
 * latest is used.
 */
Era *
era_find(int32 dataset_id, int64 seq, Snapshot snapshot)
{
	Era *era = NULL;
	CatalogScan scan;

	open_eras(&scan, dataset_id);
	scan.snapshot = snapshot;
	scan.is_backward = true;
	while (era == NULL && catalog_next(&scan))
	{
		const Datum *values = scan.row.values;

		if (DatumGetInt64(values[COL_FIRST_SEQ]) - 1 > seq)
			continue;
		era = palloc(sizeof(Era));
		era->dataset_id = dataset_id;
		era->first_seq = DatumGetInt64(values[COL_FIRST_SEQ]);
		era->last_seq = DatumGetInt64(values[COL_LAST_SEQ]);
		era->server_start = DatumGetTimestampTz(values[COL_SERVER_START]);
		era->database_oid = DatumGetObjectId(values[COL_DATABASE_OID]);
		era->table_oid = DatumGetObjectId(values[COL_TABLE_OID]);
	}
	catalog_close(&scan);
	return era;
}

void
era_save(const Era *era)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[COL_DATASET_ID] = Int32GetDatum(era->dataset_id);
	row.values[COL_FIRST_SEQ] = Int64GetDatum(era->first_seq);
	row.values[COL_LAST_SEQ] = Int64GetDatum(era->last_seq);
	row.values[COL_SERVER_START] = TimestampTzGetDatum(era->server_start);
	row.values[COL_DATABASE_OID] = ObjectIdGetDatum(era->database_oid);
	row.values[COL_TABLE_OID] = ObjectIdGetDatum(era->table_oid);

	open_eras(&scan, era->dataset_id);
	catalog_where(&scan, COL_FIRST_SEQ, row.values[COL_FIRST_SEQ]);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

void
era_forget_all(int32 dataset_id)
{
	CatalogScan scan;

	open_eras(&scan, dataset_id);
	(void) catalog_delete_all(&scan);
}
