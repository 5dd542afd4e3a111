/*
 * The chunks that hypertables among the sources are known to have had.
 *
 * Writers and refreshes change these rows under no lock, so a chunk may be listed twice.
 */
#include "postgres.h"

#include "catalog/chunk.h"
#include "catalog/table.h"

enum
{
	COL_SOURCE_ID,
	COL_RELATION
};

static void
open_chunks(CatalogScan *scan, int32 source_id)
{
	catalog_open(scan, "chunk", "chunk_source_idx");
	catalog_where(scan, COL_SOURCE_ID, Int32GetDatum(source_id));
}

/* Their OIDs.  One that was gone when the database was dumped is InvalidOid. */
List *
chunk_list(int32 source_id)
{
	List *relids = NIL;
	CatalogScan scan;

	open_chunks(&scan, source_id);
	while (catalog_next(&scan))
		relids = lappend_oid(relids, DatumGetObjectId(scan.row.values[COL_RELATION]));
	catalog_close(&scan);
	return relids;
}

void
chunk_add(int32 source_id, Oid relid)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[COL_SOURCE_ID] = Int32GetDatum(source_id);
	row.values[COL_RELATION] = ObjectIdGetDatum(relid);
	open_chunks(&scan, source_id);
	catalog_insert(&scan, &row);
	catalog_close(&scan);
}

/* This leaves the rows that another transaction is removing. */
void
chunk_remove(int32 source_id, List *relids)
{
	CatalogScan scan;

	if (relids == NIL)
		return;
	open_chunks(&scan, source_id);
	while (catalog_next(&scan))
	{
		if (list_member_oid(relids, DatumGetObjectId(scan.row.values[COL_RELATION])))
			(void) catalog_try_delete(&scan);
	}
	catalog_close(&scan);
}
