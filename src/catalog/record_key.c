/*
 * The key of each record that a feed has ever routed.  Writers hold the dataset's lock.
 *
 * A sink has to encode the deletes of a route that has been dropped, perhaps with its table.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/record_key.h"
#include "catalog/table.h"
#include "util/compat.h"
#include "util/desc.h"

enum
{
	COL_DATASET_ID,
	COL_RECORD,
	COL_NAMES,
	COL_TYPES
};

static void
open_keys(CatalogScan *scan, int32 dataset_id)
{
	catalog_open(scan, "record_key", "record_key_pkey");
	catalog_where(scan, COL_DATASET_ID, Int32GetDatum(dataset_id));
}

List *
record_key_list(int32 dataset_id)
{
	List *keys = NIL;
	CatalogScan scan;

	open_keys(&scan, dataset_id);
	while (catalog_next(&scan))
	{
		RecordKey *key = palloc(sizeof(RecordKey));

		key->record = catalog_get_text(&scan.row, COL_RECORD);
		key->names = catalog_get_strings(&scan.row, COL_NAMES);
		key->types = catalog_get_strings(&scan.row, COL_TYPES);
		keys = lappend(keys, key);
	}
	catalog_close(&scan);
	return keys;
}

TupleDesc
record_key_columns(const RecordKey *key)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(key->names));

	for (int i = 0; i < desc->natts; i++)
	{
		Oid type;
		int32 typmod;

		/* The last argument is a bool before 16, and a pointer from then on. */
		parseTypeString(list_nth(key->types, i), &type, &typmod, 0);
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), list_nth(key->names, i), type, typmod, 0);
	}
	return desc;
}

/* The key's columns are named among the record's. */
void
record_key_save(int32 dataset_id, const char *record, List *names, TupleDesc columns)
{
	CatalogRow row = {{Int32GetDatum(dataset_id), CStringGetTextDatum(record)}};
	List *types = NIL;
	CatalogScan scan;

	foreach_ptr(char, name, names)
	{
		Form_pg_attribute column = TupleDescAttr(columns, column_index(columns, name));
		int32 typmod = column->atttypmod;
		Oid type = getBaseTypeAndTypmod(column->atttypid, &typmod);

		if (type < FirstGenbkiObjectId)
			types = lappend(types, column_type_sql(type, typmod, InvalidOid));
		else
			types = lappend(types, "text");
	}
	catalog_set_strings(&row, COL_NAMES, names);
	catalog_set_strings(&row, COL_TYPES, types);

	open_keys(&scan, dataset_id);
	catalog_where(&scan, COL_RECORD, row.values[COL_RECORD]);
	(void) catalog_next(&scan);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

void
record_key_forget_all(int32 dataset_id)
{
	CatalogScan scan;

	open_keys(&scan, dataset_id);
	(void) catalog_delete_all(&scan);
}
