/*
 * Expectations: conditions on a dataset's rows, and their counts.  Writers hold the dataset's
 * lock.
 */
#include "postgres.h"

#include "catalog/expectation.h"
#include "catalog/table.h"

enum
{
	COL_DATASET_ID,
	COL_ID,
	COL_NAME,
	COL_ACTION,
	COL_CONDITION,
	COL_DEFINITION,
	COL_PASSED,
	COL_FAILED
};

static List *
fetch_all(CatalogScan *scan)
{
	const CatalogRow *row = &scan->row;
	List *expectations = NIL;

	while (catalog_next(scan))
	{
		Expectation *expectation = palloc(sizeof(Expectation));

		expectation->dataset_id = DatumGetInt32(row->values[COL_DATASET_ID]);
		expectation->id = DatumGetInt32(row->values[COL_ID]);
		expectation->name = catalog_get_text(row, COL_NAME);
		expectation->action = DatumGetChar(row->values[COL_ACTION]);
		expectation->condition = catalog_get_text(row, COL_CONDITION);
		expectation->definition = catalog_get_text(row, COL_DEFINITION);
		expectation->passed = DatumGetInt64(row->values[COL_PASSED]);
		expectation->failed = DatumGetInt64(row->values[COL_FAILED]);
		expectations = lappend(expectations, expectation);
	}
	catalog_close(scan);
	return expectations;
}

/* In the order they were defined. */
List *
expectation_list(int32 dataset_id)
{
	CatalogScan scan;

	catalog_open(&scan, "expectation", "expectation_pkey");
	catalog_where(&scan, COL_DATASET_ID, Int32GetDatum(dataset_id));
	return fetch_all(&scan);
}

List *
expectation_all(void)
{
	CatalogScan scan;

	catalog_open(&scan, "expectation", "expectation_pkey");
	return fetch_all(&scan);
}

static void
open_one(CatalogScan *scan, const Expectation *expectation)
{
	catalog_open(scan, "expectation", "expectation_pkey");
	catalog_where(scan, COL_DATASET_ID, Int32GetDatum(expectation->dataset_id));
	catalog_where(scan, COL_ID, Int32GetDatum(expectation->id));
}

void
expectation_save(const Expectation *expectation)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[COL_DATASET_ID] = Int32GetDatum(expectation->dataset_id);
	row.values[COL_ID] = Int32GetDatum(expectation->id);
	catalog_set_text(&row, COL_NAME, expectation->name);
	row.values[COL_ACTION] = CharGetDatum(expectation->action);
	catalog_set_text(&row, COL_CONDITION, expectation->condition);
	catalog_set_text(&row, COL_DEFINITION, expectation->definition);
	row.values[COL_PASSED] = Int64GetDatum(expectation->passed);
	row.values[COL_FAILED] = Int64GetDatum(expectation->failed);

	open_one(&scan, expectation);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

void
expectation_delete(const Expectation *expectation)
{
	CatalogScan scan;

	open_one(&scan, expectation);
	(void) catalog_delete_all(&scan);
}
