/*
 * What flows have settled about the columns of their files.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "catalog/convention.h"
#include "catalog/table.h"

static const CatalogColumn convention_columns[] = {
	{"flow_id", COLUMN_INT32, MEMBER(StoredConvention, flow_id)},
	{"path", COLUMN_TEXT, MEMBER(StoredConvention, path)},
	{"column_name", COLUMN_TEXT, MEMBER(StoredConvention, column_name)},
	{"convention", COLUMN_INT32, MEMBER(StoredConvention, convention)},
	{"basis", COLUMN_CHAR, MEMBER(StoredConvention, basis)},
	{"currency", COLUMN_TEXT, MEMBER(StoredConvention, currency), NULLABLE},
	{"file", COLUMN_TEXT, MEMBER(StoredConvention, file)},
	{"line", COLUMN_INT64, MEMBER(StoredConvention, line)},
};

static CatalogTable convention_table = {"convention", "convention_pkey",
										ROWS_OF(StoredConvention, convention_columns)};

List *
convention_list(int32 flow_id)
{
	return catalog_list(&convention_table, flow_id, NULL);
}

void
convention_save(const StoredConvention *stored)
{
	catalog_save(&convention_table, stored);
}

void
convention_forget_all(int32 flow_id)
{
	(void) catalog_forget(&convention_table, flow_id, NULL);
}
