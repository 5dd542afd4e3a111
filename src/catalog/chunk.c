/*
 * The chunks that hypertables among the sources are known to have had.
 *
 * Writers and refreshes change these rows under no lock, so a chunk may be listed twice.
 */
#include "postgres.h"

#include "catalog/chunk.h"
#include "catalog/table.h"
#include "util/compat.h"

typedef struct Chunk
{
	int32 source_id;
	Oid relid;
} Chunk;

static const CatalogColumn chunk_columns[] = {
	{"source_id", COLUMN_INT32, MEMBER(Chunk, source_id)},
	{"relation", COLUMN_NAMED_OID, MEMBER(Chunk, relid)},
};

static CatalogTable chunk_table = {"chunk", "chunk_source_idx", ROWS_OF(Chunk, chunk_columns)};

/* The OIDs of a hypertable's chunks.  A chunk that was gone at the time of a dump is InvalidOid. */
List *
chunk_list(int32 source_id)
{
	List *relids = NIL;

	foreach_ptr(Chunk, chunk, catalog_list(&chunk_table, source_id, NULL))
		relids = lappend_oid(relids, chunk->relid);
	return relids;
}

void
chunk_add(int32 source_id, Oid relid)
{
	catalog_insert(&chunk_table, &(Chunk){source_id, relid});
}

/* Forget these chunks, but for those that another transaction is already removing. */
void
chunk_remove(int32 source_id, List *relids)
{
	CatalogScan scan;
	Chunk chunk;

	if (relids == NIL)
		return;
	catalog_open_for(&scan, &chunk_table, source_id, NULL);
	while (catalog_next(&scan, &chunk))
	{
		if (list_member_oid(relids, chunk.relid))
			(void) catalog_try_delete(&scan);
	}
	catalog_close(&scan);
}
