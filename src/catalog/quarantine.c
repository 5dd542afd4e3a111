/*
 * Rows that expectations set aside.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/quarantine.h"
#include "catalog/table.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/sorter.h"

static const CatalogColumn quarantine_columns[] = {
	{"id", COLUMN_INT64, MEMBER(Quarantined, id)},
	{"dataset_id", COLUMN_INT32, MEMBER(Quarantined, dataset_id)},
	{"hash", COLUMN_INT64, MEMBER(Quarantined, hash)},
	{"flow", COLUMN_TEXT, MEMBER(Quarantined, flow)},
	{"reasons", COLUMN_STRINGS, MEMBER(Quarantined, reasons)},
	{"record", COLUMN_JSONB, MEMBER(Quarantined, record), NULLABLE},
	{"field_names", COLUMN_STRINGS, MEMBER(Quarantined, names), NULLABLE},
	{"field_values", COLUMN_STRINGS, MEMBER(Quarantined, values), NULLABLE},
	{"raw", COLUMN_BYTEA, MEMBER(Quarantined, raw), NULLABLE},
	{"origin", COLUMN_TEXT, MEMBER(Quarantined, origin), NULLABLE},
	{"at", COLUMN_TIME, MEMBER(Quarantined, at)},
};

static CatalogTable quarantine_table = {"quarantine", "quarantine_dataset_idx",
										ROWS_OF(Quarantined, quarantine_columns)};

static int64
hash_values(List *values)
{
	uint64 hash = 0;

	foreach_ptr(char, value, values)
	{
		if (value != NULL)
			hash = (hash * 31) + string_checksum(value);
	}
	return (int64) hash;
}

void
quarantine_add(Quarantined *row)
{
	Quarantined stored;

	row->id = catalog_next_id("quarantine_id");
	stored = *row;
	stored.hash = hash_values(row->values);
	stored.at = GetCurrentTimestamp();
	catalog_insert(&quarantine_table, &stored);
}

/* Remove one row with these values, if there is any. */
void
quarantine_remove_like(const Quarantined *row)
{
	Quarantined stored = {0};
	CatalogScan scan;

	catalog_open_for(&scan, &quarantine_table, row->dataset_id, NULL);
	catalog_where(&scan, Int64GetDatum(hash_values(row->values)));
	while (catalog_next(&scan, NULL))
	{
		catalog_read_member(&scan, &stored, &stored.values);
		if (strings_equal(stored.values, row->values))
		{
			catalog_delete(&scan);
			break;
		}
	}
	catalog_close(&scan);
}

/* Visit the row with this id, if it is still there, and return whether it left. */
bool
quarantine_visit_one(int64 id, QuarantineVisitor visitor, void *arg)
{
	CatalogScan scan;
	Quarantined row;
	bool leaves = false;

	catalog_open(&scan, &quarantine_table, "quarantine_pkey");
	catalog_where(&scan, Int64GetDatum(id));
	if (catalog_next(&scan, &row))
	{
		List *reasons = row.reasons;

		leaves = visitor(&row, arg);
		if (leaves)
			catalog_delete(&scan);
		else if (!strings_equal(reasons, row.reasons))
		{
			/* Whatever else the visitor has changed is not kept. */
			Quarantined *stored = catalog_read(&scan);

			stored->reasons = row.reasons;
			catalog_update(&scan, stored);
		}
	}
	catalog_close(&scan);
	return leaves;
}

/* Visit a dataset's rows in the order they came, and return how many left. */
int64
quarantine_visit(int32 dataset_id, QuarantineVisitor visitor, void *arg)
{
	return quarantine_visit_after(dataset_id, 0, visitor, arg);
}

/* Like quarantine_visit(), for the rows whose ids are above this one. */
int64
quarantine_visit_after(int32 dataset_id, int64 after, QuarantineVisitor visitor, void *arg)
{
	Tuplesortstate *ids = sorter_begin_int64();
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt quarantine", ALLOCSET_DEFAULT_SIZES);
	CatalogScan scan;
	Quarantined row = {0};
	int64 count = 0;
	Datum id;
	bool is_null;

	/* The index has the rows in the order of their hashes. */
	catalog_open_for(&scan, &quarantine_table, dataset_id, NULL);
	while (catalog_next(&scan, NULL))
	{
		catalog_read_member(&scan, &row, &row.id);
		if (row.id > after)
			tuplesort_putdatum(ids, Int64GetDatum(row.id), false);
	}
	catalog_close(&scan);

	tuplesort_performsort(ids);
	while (tuplesort_getdatum(ids, true, false, &id, &is_null, NULL))
	{
		MemoryContext previous = MemoryContextSwitchTo(row_context);

		count += quarantine_visit_one(DatumGetInt64(id), visitor, arg);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(row_context);
	}
	tuplesort_end(ids);
	MemoryContextDelete(row_context);
	return count;
}

bool
quarantine_is_empty(int32 dataset_id)
{
	CatalogScan scan;
	bool has_row;

	catalog_open_for(&scan, &quarantine_table, dataset_id, NULL);
	has_row = catalog_next(&scan, NULL);
	catalog_close(&scan);
	return !has_row;
}

/* Has the dataset a record that made no row? */
bool
quarantine_has_record(int32 dataset_id)
{
	Quarantined row = {0};
	CatalogScan scan;

	catalog_open_for(&scan, &quarantine_table, dataset_id, NULL);
	while (row.origin == NULL && catalog_next(&scan, NULL))
		catalog_read_member(&scan, &row, &row.origin);
	catalog_close(&scan);
	return row.origin != NULL;
}

/* When the oldest of the dataset's records that made no row came, or 0 if it has none. */
TimestampTz
quarantine_oldest_record(int32 dataset_id)
{
	Quarantined row = {0};
	TimestampTz oldest = 0;
	CatalogScan scan;

	catalog_open_for(&scan, &quarantine_table, dataset_id, NULL);
	while (catalog_next(&scan, NULL))
	{
		catalog_read_member(&scan, &row, &row.at);
		if (oldest != 0 && row.at >= oldest)
			continue;
		catalog_read_member(&scan, &row, &row.origin);
		if (row.origin != NULL)
			oldest = row.at;
	}
	catalog_close(&scan);
	return oldest;
}

int64
quarantine_clear(int32 dataset_id)
{
	return catalog_forget(&quarantine_table, dataset_id, NULL);
}

static Datum
rename_key(Datum record, const char *from, const char *to)
{
	Jsonb *object = DatumGetJsonbP(record);
	JsonbValue *value = getKeyJsonValueFromContainer(&object->root, from, (int) strlen(from), NULL);

	if (value == NULL)
		return record;
	return DirectFunctionCall4(jsonb_set,
							   DirectFunctionCall2(jsonb_delete, record, CStringGetTextDatum(from)),
							   strings_to_array(list_make1(pstrdup(to))),
							   JsonbPGetDatum(JsonbValueToJsonb(value)), BoolGetDatum(true));
}

/* Is it a failed row of the source with this id, or with NULL a row of the query? */
static bool
comes_from(const Quarantined *row, const char *source)
{
	if (source == NULL)
		return row->origin == NULL;
	return row->origin != NULL && strcmp(linitial(row->names), FAILED_ROW_OF_TABLE) == 0 &&
		   strcmp(linitial(row->values), source) == 0;
}

/* Give a field the name that the argument is. */
static void
rename_field(Quarantined *row, int index, const void *to)
{
	if (row->origin == NULL && row->record != (Datum) 0)
		row->record = rename_key(row->record, list_nth(row->names, index), to);
	lfirst(list_nth_cell(row->names, index)) = pstrdup(to);
}

/* Edit a field in a dataset's failed rows of a source, or with source_id 0 in its query's rows. */
void
quarantine_edit_field(int32 dataset_id, int32 source_id, const char *name, FieldEditor editor,
					  const void *arg)
{
	const char *source = source_id != 0 ? psprintf("%d", source_id) : NULL;
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt quarantine", ALLOCSET_DEFAULT_SIZES);
	CatalogScan scan;

	catalog_open_for(&scan, &quarantine_table, dataset_id, NULL);
	while (catalog_next(&scan, NULL))
	{
		MemoryContext previous = MemoryContextSwitchTo(row_context);
		Quarantined *row = catalog_read(&scan);

		for (int i = source != NULL; i < list_length(row->names); i++)
		{
			if (strcmp(list_nth(row->names, i), name) != 0 || !comes_from(row, source))
				continue;
			editor(row, i, arg);
			row->hash = hash_values(row->values);
			catalog_update(&scan, row);
			break;
		}
		MemoryContextSwitchTo(previous);
		MemoryContextReset(row_context);
	}
	catalog_close(&scan);
	MemoryContextDelete(row_context);
}

/*
 * Follow a column of a captured table in a dataset's failed rows from that table.  A column that is
 * dropped gets the empty name, so that a later one of its name is not taken for it.  The caller has
 * locked the table exclusively, which keeps refreshes and replays out.
 */
void
quarantine_rename_source_column(int32 dataset_id, int32 source_id, const char *from, const char *to)
{
	quarantine_edit_field(dataset_id, source_id, from, rename_field, to);
}

/* Follow a column of a locked dataset in the rows that its expectations set aside. */
void
quarantine_rename_column(int32 dataset_id, const char *from, const char *to)
{
	quarantine_edit_field(dataset_id, 0, from, rename_field, to);
}
