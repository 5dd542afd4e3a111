/*
 * The hashes of the rows that a flow gave when it ran once.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "catalog/once_rows.h"
#include "catalog/table.h"
#include "util/names.h"

static const CatalogColumn part_columns[] = {
	{"flow_id", COLUMN_INT32, MEMBER(OnceRowsPart, flow_id)},
	{"number", COLUMN_INT32, MEMBER(OnceRowsPart, number)},
	{"columns", COLUMN_STRINGS, MEMBER(OnceRowsPart, columns), NULLABLE},
	{"hashes", COLUMN_INT64S, MEMBER(OnceRowsPart, hashes), NULLABLE,
	 .length_offset = offsetof(OnceRowsPart, count)},
	{"types", COLUMN_STRINGS, MEMBER(OnceRowsPart, types), NULLABLE},
};

static CatalogTable part_table = {"once_rows", "once_rows_pkey",
								  ROWS_OF(OnceRowsPart, part_columns)};

/* NULL if there is no such part. */
OnceRowsPart *
once_rows_get(int32 flow_id, int32 number)
{
	CatalogScan scan;

	catalog_open_for(&scan, &part_table, flow_id, NULL);
	catalog_where(&scan, Int32GetDatum(number));
	return catalog_fetch_one(&scan);
}

void
once_rows_add(const OnceRowsPart *part)
{
	catalog_insert(&part_table, part);
}

/* Only the names in the first part are ever read. */
void
once_rows_rename_column(int32 flow_id, const char *from, const char *to)
{
	OnceRowsPart *first = once_rows_get(flow_id, 0);
	CatalogScan scan;

	if (first == NULL)
		return;
	first->columns = strings_replace(first->columns, from, to);
	catalog_open_for(&scan, &part_table, flow_id, NULL);
	catalog_where(&scan, Int32GetDatum(0));
	if (catalog_next(&scan, NULL))
		catalog_update(&scan, first);
	catalog_close(&scan);
}

void
once_rows_forget(int32 flow_id)
{
	(void) catalog_forget(&part_table, flow_id, NULL);
}
