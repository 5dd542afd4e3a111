/*
 * Rows that expectations set aside.  Writers hold the dataset's lock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/quarantine.h"
#include "catalog/table.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/sorter.h"

enum
{
	COL_ID,
	COL_DATASET_ID,
	COL_HASH,
	COL_FLOW,
	COL_REASONS,
	COL_RECORD,
	COL_FIELD_NAMES,
	COL_FIELD_VALUES,
	COL_RAW,
	COL_ORIGIN,
	COL_AT
};

static Datum
hash_values(List *values)
{
	uint64 hash = 0;

	foreach_ptr(char, value, values)
	{
		if (value != NULL)
			hash = (hash * 31) + string_checksum(value);
	}
	return UInt64GetDatum(hash);
}

static void
open_dataset(CatalogScan *scan, int32 dataset_id)
{
	catalog_open(scan, "quarantine", "quarantine_dataset_idx");
	catalog_where(scan, COL_DATASET_ID, Int32GetDatum(dataset_id));
}

void
quarantine_add(Quarantined *row)
{
	CatalogRow stored = {0};
	CatalogScan scan;

	row->id = catalog_next_id("quarantine_id");
	stored.values[COL_ID] = Int64GetDatum(row->id);
	stored.values[COL_DATASET_ID] = Int32GetDatum(row->dataset_id);
	stored.values[COL_HASH] = hash_values(row->values);
	catalog_set_text(&stored, COL_FLOW, row->flow);
	catalog_set_strings(&stored, COL_REASONS, row->reasons);
	catalog_set_nonzero(&stored, COL_RECORD, (int64) row->record);
	catalog_set_strings(&stored, COL_FIELD_NAMES, row->names);
	catalog_set_strings(&stored, COL_FIELD_VALUES, row->values);
	catalog_set_nonzero(&stored, COL_RAW, (int64) row->raw);
	catalog_set_text(&stored, COL_ORIGIN, row->origin);
	stored.values[COL_AT] = TimestampTzGetDatum(GetCurrentTimestamp());

	open_dataset(&scan, row->dataset_id);
	catalog_insert(&scan, &stored);
	catalog_close(&scan);
}

/* Remove one row with these values, if there is any. */
void
quarantine_remove_like(const Quarantined *row)
{
	CatalogScan scan;

	open_dataset(&scan, row->dataset_id);
	catalog_where(&scan, COL_HASH, hash_values(row->values));
	while (catalog_next(&scan))
	{
		if (strings_equal(catalog_get_strings(&scan.row, COL_FIELD_VALUES), row->values))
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
	Quarantined row = {.id = id};
	List *reasons;
	bool leaves;

	catalog_open(&scan, "quarantine", "quarantine_pkey");
	catalog_where(&scan, COL_ID, Int64GetDatum(id));
	if (!catalog_next(&scan))
	{
		catalog_close(&scan);
		return false;
	}
	row.dataset_id = DatumGetInt32(scan.row.values[COL_DATASET_ID]);
	row.flow = catalog_get_text(&scan.row, COL_FLOW);
	row.reasons = reasons = catalog_get_strings(&scan.row, COL_REASONS);
	row.record = scan.row.values[COL_RECORD];
	row.names = catalog_get_strings(&scan.row, COL_FIELD_NAMES);
	row.values = catalog_get_strings(&scan.row, COL_FIELD_VALUES);
	row.raw = scan.row.values[COL_RAW];
	row.origin = catalog_get_text(&scan.row, COL_ORIGIN);
	row.at = DatumGetTimestampTz(scan.row.values[COL_AT]);

	leaves = visitor(&row, arg);
	if (leaves)
		catalog_delete(&scan);
	else if (!strings_equal(reasons, row.reasons))
	{
		catalog_set_strings(&scan.row, COL_REASONS, row.reasons);
		catalog_save(&scan, &scan.row);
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
	int64 count = 0;
	Datum id;
	bool is_null;

	open_dataset(&scan, dataset_id);
	while (catalog_next(&scan))
	{
		if (DatumGetInt64(scan.row.values[COL_ID]) > after)
			tuplesort_putdatum(ids, scan.row.values[COL_ID], false);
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

	open_dataset(&scan, dataset_id);
	has_row = catalog_next(&scan);
	catalog_close(&scan);
	return !has_row;
}

/* Has the dataset a record that made no row? */
bool
quarantine_has_record(int32 dataset_id)
{
	CatalogScan scan;
	bool has_record = false;

	open_dataset(&scan, dataset_id);
	while (!has_record && catalog_next(&scan))
		has_record = !scan.row.nulls[COL_ORIGIN];
	catalog_close(&scan);
	return has_record;
}

/* When the oldest of the dataset's records that made no row came, or 0 if it has none. */
TimestampTz
quarantine_oldest_record(int32 dataset_id)
{
	CatalogScan scan;
	TimestampTz oldest = 0;

	open_dataset(&scan, dataset_id);
	while (catalog_next(&scan))
	{
		TimestampTz at = DatumGetTimestampTz(scan.row.values[COL_AT]);

		if (!scan.row.nulls[COL_ORIGIN] && (oldest == 0 || at < oldest))
			oldest = at;
	}
	catalog_close(&scan);
	return oldest;
}

int64
quarantine_clear(int32 dataset_id)
{
	CatalogScan scan;

	open_dataset(&scan, dataset_id);
	return catalog_delete_all(&scan);
}
