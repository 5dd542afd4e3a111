/*
 * The files that flows have loaded: a flow's position among files.  Writers hold the dataset's
 * lock.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "catalog/file.h"
#include "catalog/table.h"

static const CatalogColumn file_columns[] = {
	{"flow_id", COLUMN_INT32, MEMBER(LoadedFile, flow_id)},
	{"path", COLUMN_TEXT, MEMBER(LoadedFile, path)},
	{"size", COLUMN_INT64, MEMBER(LoadedFile, stamp.size)},
	{"modified_at", COLUMN_TIME, MEMBER(LoadedFile, stamp.modified_at)},
	{"is_replaced", COLUMN_BOOL, MEMBER(LoadedFile, is_replaced)},
	{"was_overwritten", COLUMN_BOOL, MEMBER(LoadedFile, was_overwritten)},
	{"inode", COLUMN_INT64, MEMBER(LoadedFile, stamp.inode)},
	{"loaded_size", COLUMN_INT64, MEMBER(LoadedFile, loaded_size)},
	{"checksum", COLUMN_INT32, MEMBER(LoadedFile, checksum)},
	{"last_line", COLUMN_INT64, MEMBER(LoadedFile, last_line)},
	{"last_line_records", COLUMN_INT64, MEMBER(LoadedFile, last_line_records)},
	{"last_length", COLUMN_INT32, MEMBER(LoadedFile, last_length)},
	{"records", COLUMN_INT64, MEMBER(LoadedFile, records)},
	{"rescued", COLUMN_INT64, MEMBER(LoadedFile, rescued)},
	{"quarantined", COLUMN_INT64, MEMBER(LoadedFile, quarantined)},
	{"loaded_at", COLUMN_TIME, MEMBER(LoadedFile, loaded_at)},
	{"update_id", COLUMN_INT64, MEMBER(LoadedFile, update_id)},
	{"changed_at", COLUMN_TIME, MEMBER(LoadedFile, stamp.changed_at), NULLABLE},
	{"born_at", COLUMN_TIME, MEMBER(LoadedFile, stamp.born_at), NULLABLE},
	{"gone_at", COLUMN_TIME, MEMBER(LoadedFile, gone_at)},
	{"loaded_as", COLUMN_TEXT, MEMBER(LoadedFile, loaded_as), NULLABLE},
};

static CatalogTable file_table = {"file", "file_pkey", ROWS_OF(LoadedFile, file_columns)};

struct FileScan
{
	CatalogScan scan;
	LoadedFile file;
};

/*
 * Scan a flow's files in the order of their paths' bytes.  Under one path, those that are gone come
 * first.
 */
FileScan *
file_scan_begin(int32 flow_id)
{
	FileScan *scan = palloc0(sizeof(FileScan));

	catalog_open_for(&scan->scan, &file_table, flow_id, NULL);
	return scan;
}

/* NULL at the end.  The result lasts until the next call. */
const LoadedFile *
file_scan_next(FileScan *scan)
{
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(scan));
	LoadedFile last = scan->file;
	bool found = catalog_next(&scan->scan, &scan->file);

	/* A flow may have millions of files. */
	if (found && last.path != NULL)
		pfree(last.path);
	if (found && last.loaded_as != NULL)
		pfree(last.loaded_as);
	MemoryContextSwitchTo(previous);
	return found ? &scan->file : NULL;
}

void
file_scan_end(FileScan *scan)
{
	catalog_close(&scan->scan);
}

void
file_save(const LoadedFile *file)
{
	catalog_save(&file_table, file);
}

void
file_forget(const LoadedFile *file)
{
	catalog_remove(&file_table, file);
}

void
file_forget_all(int32 flow_id)
{
	(void) catalog_forget(&file_table, flow_id, NULL);
}
