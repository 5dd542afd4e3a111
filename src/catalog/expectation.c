/*
 * Expectations: conditions on a dataset's rows, and their counts.  Writers hold the dataset's
 * lock.
 */
#include "postgres.h"

#include "catalog/expectation.h"
#include "catalog/table.h"

static const CatalogColumn expectation_columns[] = {
	{"dataset_id", COLUMN_INT32, MEMBER(Expectation, dataset_id)},
	{"id", COLUMN_INT32, MEMBER(Expectation, id)},
	{"name", COLUMN_TEXT, MEMBER(Expectation, name)},
	{"action", COLUMN_ENUM, MEMBER(Expectation, action)},
	{"condition", COLUMN_TEXT, MEMBER(Expectation, condition)},
	{"definition", COLUMN_TEXT, MEMBER(Expectation, definition), NULLABLE},
	{"passed", COLUMN_INT64, MEMBER(Expectation, passed)},
	{"failed", COLUMN_INT64, MEMBER(Expectation, failed)},
};

static CatalogTable expectation_table = {"expectation", "expectation_pkey",
										 ROWS_OF(Expectation, expectation_columns)};

/* A dataset's expectations, in the order they were defined. */
List *
expectation_list(int32 dataset_id)
{
	return catalog_list(&expectation_table, dataset_id, NULL);
}

List *
expectation_all(void)
{
	CatalogScan scan;

	catalog_open(&scan, &expectation_table, NULL);
	return catalog_fetch_all(&scan);
}

void
expectation_save(const Expectation *expectation)
{
	catalog_save(&expectation_table, expectation);
}

void
expectation_delete(const Expectation *expectation)
{
	catalog_remove(&expectation_table, expectation);
}
