/*
 * The relations that flows read, and that have been renamed, replaced or dropped since.
 *
 * A rename is recorded under the lock on the relation, so that it never waits for a dataset.
 * define/succession.c acts on the entries.
 */
#include "postgres.h"

#include "catalog/dataset.h"
#include "catalog/moved.h"
#include "catalog/table.h"
#include "util/compat.h"

static const CatalogColumn moved_columns[] = {
	{"flow_id", COLUMN_INT32, MEMBER(MovedInput, flow_id)},
	{"id", COLUMN_INT32, MEMBER(MovedInput, id)},
	{"dataset_id", COLUMN_INT32, MEMBER(MovedInput, dataset_id)},
	{"kind", COLUMN_ENUM, MEMBER(MovedInput, kind)},
	{"relation", COLUMN_NAMED_OID, MEMBER(MovedInput, relid)},
	{"owner", COLUMN_NAMED_OID, MEMBER(MovedInput, owner)},
	{"relkind", COLUMN_CHAR, MEMBER(MovedInput, relkind)},
	{"names", COLUMN_STRINGS, MEMBER(MovedInput, names), NULLABLE},
	{"source_id", COLUMN_INT32, MEMBER(MovedInput, source_id)},
	{"spelling", COLUMN_TEXT, MEMBER(MovedInput, spelling), NULLABLE},
	{"query", COLUMN_TEXT, MEMBER(MovedInput, query), NULLABLE},
	{"functions", COLUMN_STRINGS, MEMBER(MovedInput, functions), NULLABLE},
};

static CatalogTable moved_table = {"moved_input", "moved_input_pkey",
								   ROWS_OF(MovedInput, moved_columns)};

List *
moved_list(int32 flow_id)
{
	return catalog_list(&moved_table, flow_id, NULL);
}

/* All entries, in the order of their flows. */
List *
moved_all(void)
{
	CatalogScan scan;

	catalog_open(&scan, &moved_table, NULL);
	return catalog_fetch_all(&scan);
}

/* An entry whose id is 0 is new, and gets one. */
void
moved_save(MovedInput *input)
{
	if (input->id == 0)
		input->id = object_next_id();
	catalog_save(&moved_table, input);
}

void
moved_delete(const MovedInput *input)
{
	catalog_remove(&moved_table, input);
}

void
moved_forget(int32 flow_id)
{
	(void) catalog_forget(&moved_table, flow_id, NULL);
}

List *
moved_list_of_kind(int32 flow_id, MovedKind kind)
{
	List *entries = NIL;

	foreach_ptr(MovedInput, input, moved_list(flow_id))
	{
		if (input->kind == kind)
			entries = lappend(entries, input);
	}
	return entries;
}
