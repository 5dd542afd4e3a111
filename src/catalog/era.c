/*
 * The ranges of numbers that a feed has given out.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "catalog/era.h"
#include "catalog/table.h"

static const CatalogColumn era_columns[] = {
	{"dataset_id", COLUMN_INT32, MEMBER(Era, dataset_id)},
	{"first_seq", COLUMN_INT64, MEMBER(Era, first_seq)},
	{"last_seq", COLUMN_INT64, MEMBER(Era, last_seq)},
	{"server_start", COLUMN_TIME, MEMBER(Era, server_start)},
	{"database_oid", COLUMN_OID, MEMBER(Era, database_oid)},
	{"table_oid", COLUMN_OID, MEMBER(Era, table_oid)},
};

static CatalogTable era_table = {"feed_era", "feed_era_pkey", ROWS_OF(Era, era_columns)};

/*
 * The last era that begins no later than just after this seq, or NULL.  Without a snapshot, the
 * latest is used.
 */
Era *
era_find(int32 dataset_id, int64 seq, Snapshot snapshot)
{
	Era *found = NULL;
	CatalogScan scan;
	Era era;

	catalog_open_for(&scan, &era_table, dataset_id, NULL);
	scan.snapshot = snapshot;
	scan.is_backward = true;
	while (found == NULL && catalog_next(&scan, &era))
	{
		if (era.first_seq - 1 <= seq)
			found = catalog_read(&scan);
	}
	catalog_close(&scan);
	return found;
}

void
era_save(const Era *era)
{
	catalog_save(&era_table, era);
}

void
era_forget_all(int32 dataset_id)
{
	(void) catalog_forget(&era_table, dataset_id, NULL);
}
