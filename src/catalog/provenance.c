/*
 * Where a dataset's rows came from, other than its present flows.
 *
 * Such rows would not come back if the table were emptied.  A user's own write adds an entry
 * without the dataset's lock, so that it never waits for a refresh; hence entries may repeat, and
 * are never updated.
 */
#include "postgres.h"

#include "catalog/provenance.h"
#include "catalog/table.h"
#include "util/compat.h"
#include "util/names.h"

enum
{
	COL_DATASET_ID,
	COL_KIND,
	COL_IS_DEFAULT,
	COL_RELATION,
	COL_FLOW,
	COL_INPUT,
	COL_QUERY
};

static void
open_dataset(CatalogScan *scan, int32 dataset_id)
{
	catalog_open(scan, "provenance", "provenance_dataset_idx");
	catalog_where(scan, COL_DATASET_ID, Int32GetDatum(dataset_id));
}

static Provenance *
from_row(const CatalogRow *row)
{
	Provenance *entry = palloc(sizeof(Provenance));

	entry->dataset_id = DatumGetInt32(row->values[COL_DATASET_ID]);
	entry->kind = DatumGetChar(row->values[COL_KIND]);
	entry->is_default = DatumGetBool(row->values[COL_IS_DEFAULT]);
	entry->relid = DatumGetObjectId(row->values[COL_RELATION]);
	entry->flow = catalog_get_text(row, COL_FLOW);
	entry->input = catalog_get_text(row, COL_INPUT);
	entry->query = catalog_get_text(row, COL_QUERY);
	return entry;
}

List *
provenance_list(int32 dataset_id)
{
	List *entries = NIL;
	CatalogScan scan;

	open_dataset(&scan, dataset_id);
	while (catalog_next(&scan))
		entries = lappend(entries, from_row(&scan.row));
	catalog_close(&scan);
	return entries;
}

void
provenance_add(const Provenance *entry)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[COL_DATASET_ID] = Int32GetDatum(entry->dataset_id);
	row.values[COL_KIND] = CharGetDatum(entry->kind);
	row.values[COL_IS_DEFAULT] = BoolGetDatum(entry->is_default);
	row.values[COL_RELATION] = ObjectIdGetDatum(entry->relid);
	catalog_set_text(&row, COL_FLOW, entry->flow);
	catalog_set_text(&row, COL_INPUT, entry->input);
	catalog_set_text(&row, COL_QUERY, entry->query);
	open_dataset(&scan, entry->dataset_id);
	catalog_insert(&scan, &row);
	catalog_close(&scan);
}

/* Record that the table holds rows of the user's own, unless that is known. */
void
provenance_note_user(int32 dataset_id)
{
	foreach_ptr(Provenance, entry, provenance_list(dataset_id))
	{
		if (entry->kind == PROVENANCE_USER)
			return;
	}
	provenance_add(&(Provenance){dataset_id, PROVENANCE_USER});
}

/* The caller of the remaining functions holds the dataset's lock. */
void
provenance_remove_lost_flow(int32 dataset_id, const char *flow)
{
	CatalogScan scan;

	open_dataset(&scan, dataset_id);
	while (catalog_next(&scan))
	{
		const Provenance *entry = from_row(&scan.row);

		if (entry->kind == PROVENANCE_LOST_FLOW && string_equal(entry->flow, flow))
			catalog_delete(&scan);
	}
	catalog_close(&scan);
}

/* The table has been emptied.  Its lost flows stay lost. */
void
provenance_forget_rows(int32 dataset_id)
{
	CatalogScan scan;

	open_dataset(&scan, dataset_id);
	while (catalog_next(&scan))
	{
		if (DatumGetChar(scan.row.values[COL_KIND]) != PROVENANCE_LOST_FLOW)
			catalog_delete(&scan);
	}
	catalog_close(&scan);
}

void
provenance_clear(int32 dataset_id)
{
	CatalogScan scan;

	open_dataset(&scan, dataset_id);
	(void) catalog_delete_all(&scan);
}
