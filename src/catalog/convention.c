/*
 * What flows have settled about the columns of their files.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "catalog/convention.h"
#include "catalog/table.h"

enum
{
	COL_FLOW_ID,
	COL_PATH,
	COL_COLUMN_NAME,
	COL_CONVENTION,
	COL_BASIS,
	COL_CURRENCY,
	COL_FILE,
	COL_LINE
};

static void
open_flow(CatalogScan *scan, int32 flow_id)
{
	catalog_open(scan, "convention", "convention_pkey");
	catalog_where(scan, COL_FLOW_ID, Int32GetDatum(flow_id));
}

List *
convention_list(int32 flow_id)
{
	List *all = NIL;
	CatalogScan scan;

	open_flow(&scan, flow_id);
	while (catalog_next(&scan))
	{
		StoredConvention *stored = palloc(sizeof(StoredConvention));

		stored->flow_id = flow_id;
		stored->path = catalog_get_text(&scan.row, COL_PATH);
		stored->column_name = catalog_get_text(&scan.row, COL_COLUMN_NAME);
		stored->convention = DatumGetInt32(scan.row.values[COL_CONVENTION]);
		stored->basis = DatumGetChar(scan.row.values[COL_BASIS]);
		stored->currency = catalog_get_text(&scan.row, COL_CURRENCY);
		stored->file = catalog_get_text(&scan.row, COL_FILE);
		stored->line = DatumGetInt64(scan.row.values[COL_LINE]);
		all = lappend(all, stored);
	}
	catalog_close(&scan);
	return all;
}

void
convention_save(const StoredConvention *stored)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[COL_FLOW_ID] = Int32GetDatum(stored->flow_id);
	catalog_set_text(&row, COL_PATH, stored->path);
	catalog_set_text(&row, COL_COLUMN_NAME, stored->column_name);
	row.values[COL_CONVENTION] = Int32GetDatum(stored->convention);
	row.values[COL_BASIS] = CharGetDatum(stored->basis);
	catalog_set_text(&row, COL_CURRENCY, stored->currency);
	catalog_set_text(&row, COL_FILE, stored->file);
	row.values[COL_LINE] = Int64GetDatum(stored->line);

	open_flow(&scan, stored->flow_id);
	catalog_where(&scan, COL_PATH, row.values[COL_PATH]);
	catalog_where(&scan, COL_COLUMN_NAME, row.values[COL_COLUMN_NAME]);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

void
convention_forget_all(int32 flow_id)
{
	CatalogScan scan;

	open_flow(&scan, flow_id);
	(void) catalog_delete_all(&scan);
}
