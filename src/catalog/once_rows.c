/*
 * The hashes of the rows that a flow gave when it ran once.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "catalog/once_rows.h"
#include "catalog/table.h"

enum
{
	COL_FLOW_ID,
	COL_NUMBER,
	COL_COLUMNS,
	COL_HASHES
};

static void
open_flow(CatalogScan *scan, int32 flow_id)
{
	catalog_open(scan, "once_rows", "once_rows_pkey");
	catalog_where(scan, COL_FLOW_ID, Int32GetDatum(flow_id));
}

/* NULL if there is no such part. */
OnceRowsPart *
once_rows_get(int32 flow_id, int32 number)
{
	OnceRowsPart *part = NULL;
	CatalogScan scan;

	open_flow(&scan, flow_id);
	catalog_where(&scan, COL_NUMBER, Int32GetDatum(number));
	if (catalog_next(&scan))
	{
		part = palloc(sizeof(OnceRowsPart));
		*part = (OnceRowsPart){flow_id, number, catalog_get_strings(&scan.row, COL_COLUMNS)};
		part->hashes = catalog_get_counts(&scan.row, COL_HASHES, &part->count);
	}
	catalog_close(&scan);
	return part;
}

void
once_rows_add(const OnceRowsPart *part)
{
	CatalogRow row = {{Int32GetDatum(part->flow_id), Int32GetDatum(part->number)}};
	CatalogScan scan;

	catalog_set_strings(&row, COL_COLUMNS, part->columns);
	catalog_set_counts(&row, COL_HASHES, part->hashes, part->count);
	open_flow(&scan, part->flow_id);
	catalog_insert(&scan, &row);
	catalog_close(&scan);
}

void
once_rows_forget(int32 flow_id)
{
	CatalogScan scan;

	open_flow(&scan, flow_id);
	(void) catalog_delete_all(&scan);
}
