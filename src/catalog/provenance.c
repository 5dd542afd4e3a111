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

static const CatalogColumn provenance_columns[] = {
	{"dataset_id", COLUMN_INT32, MEMBER(Provenance, dataset_id)},
	{"kind", COLUMN_ENUM, MEMBER(Provenance, kind)},
	{"is_default", COLUMN_BOOL, MEMBER(Provenance, is_default)},
	{"relation", COLUMN_NAMED_OID, MEMBER(Provenance, relid)},
	{"flow", COLUMN_TEXT, MEMBER(Provenance, flow), NULLABLE},
	{"input", COLUMN_TEXT, MEMBER(Provenance, input), NULLABLE},
	{"query", COLUMN_TEXT, MEMBER(Provenance, query), NULLABLE},
};

static CatalogTable provenance_table = {"provenance", "provenance_dataset_idx",
										ROWS_OF(Provenance, provenance_columns)};

List *
provenance_list(int32 dataset_id)
{
	return catalog_list(&provenance_table, dataset_id, NULL);
}

void
provenance_add(const Provenance *entry)
{
	catalog_insert(&provenance_table, entry);
}

static void
note_once(int32 dataset_id, ProvenanceKind kind)
{
	foreach_ptr(Provenance, entry, provenance_list(dataset_id))
	{
		if (entry->kind == kind)
			return;
	}
	provenance_add(&(Provenance){dataset_id, kind});
}

/* Record that the table holds rows of the user's own, unless that is known. */
void
provenance_note_user(int32 dataset_id)
{
	note_once(dataset_id, PROVENANCE_USER);
}

/* Record that totals can no longer take back a row, since it may have counted otherwise. */
void
provenance_note_uneven(int32 dataset_id)
{
	note_once(dataset_id, PROVENANCE_UNEVEN);
}

/* The caller of the remaining functions holds the dataset's lock. */
void
provenance_remove_lost_flow(int32 dataset_id, const char *flow)
{
	CatalogScan scan;
	Provenance entry;

	catalog_open_for(&scan, &provenance_table, dataset_id, NULL);
	while (catalog_next(&scan, &entry))
	{
		if (entry.kind == PROVENANCE_LOST_FLOW && string_equal(entry.flow, flow))
			catalog_delete(&scan);
	}
	catalog_close(&scan);
}

/* Call when the table has been emptied.  The entries for its lost flows stay. */
void
provenance_forget_rows(int32 dataset_id)
{
	CatalogScan scan;
	Provenance entry;

	catalog_open_for(&scan, &provenance_table, dataset_id, NULL);
	while (catalog_next(&scan, &entry))
	{
		if (entry.kind != PROVENANCE_LOST_FLOW)
			catalog_delete(&scan);
	}
	catalog_close(&scan);
}

void
provenance_clear(int32 dataset_id)
{
	(void) catalog_forget(&provenance_table, dataset_id, NULL);
}
