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

static const CatalogColumn key_columns[] = {
	{"dataset_id", COLUMN_INT32, MEMBER(RecordKey, dataset_id)},
	{"record", COLUMN_TEXT, MEMBER(RecordKey, record)},
	{"names", COLUMN_STRINGS, MEMBER(RecordKey, names)},
	{"types", COLUMN_STRINGS, MEMBER(RecordKey, types)},
};

static CatalogTable record_key_table = {"record_key", "record_key_pkey",
										ROWS_OF(RecordKey, key_columns)};

List *
record_key_list(int32 dataset_id)
{
	return catalog_list(&record_key_table, dataset_id, NULL);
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

/* Store a record's key: the names of its columns, and their types among the record's columns. */
void
record_key_save(int32 dataset_id, const char *record, List *names, TupleDesc columns)
{
	List *types = NIL;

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
	catalog_save(&record_key_table, &(RecordKey){dataset_id, pstrdup(record), names, types});
}

void
record_key_forget_all(int32 dataset_id)
{
	(void) catalog_forget(&record_key_table, dataset_id, NULL);
}
