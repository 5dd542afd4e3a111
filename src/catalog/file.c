/*
 * The files that flows have loaded: a flow's position among files.  Writers hold the dataset's
 * lock.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/file.h"
#include "catalog/table.h"

enum
{
	COL_FLOW_ID,
	COL_PATH,
	COL_SIZE,
	COL_MODIFIED_AT,
	COL_IS_REPLACED,
	COL_WAS_OVERWRITTEN,
	COL_INODE,
	COL_LOADED_SIZE,
	COL_CHECKSUM,
	COL_LAST_LINE,
	COL_LAST_LINE_RECORDS,
	COL_LAST_LENGTH,
	COL_RECORDS,
	COL_RESCUED,
	COL_QUARANTINED,
	COL_LOADED_AT,
	COL_UPDATE_ID,
	COL_CHANGED_AT,
	COL_BORN_AT,
	COL_GONE_AT,
	COL_LOADED_AS
};

struct FileScan
{
	CatalogScan scan;
	LoadedFile file;
};

static TimestampTz
get_time(const CatalogRow *row, int column)
{
	return row->nulls[column] ? 0 : DatumGetTimestampTz(row->values[column]);
}

static void
from_row(LoadedFile *file, const CatalogRow *row)
{
	file->flow_id = DatumGetInt32(row->values[COL_FLOW_ID]);
	file->path = catalog_get_text(row, COL_PATH);
	file->stamp.size = DatumGetInt64(row->values[COL_SIZE]);
	file->stamp.modified_at = DatumGetTimestampTz(row->values[COL_MODIFIED_AT]);
	file->is_replaced = DatumGetBool(row->values[COL_IS_REPLACED]);
	file->was_overwritten = DatumGetBool(row->values[COL_WAS_OVERWRITTEN]);
	file->stamp.inode = DatumGetInt64(row->values[COL_INODE]);
	file->loaded_size = DatumGetInt64(row->values[COL_LOADED_SIZE]);
	file->checksum = DatumGetUInt32(row->values[COL_CHECKSUM]);
	file->last_line = DatumGetInt64(row->values[COL_LAST_LINE]);
	file->last_line_records = DatumGetInt64(row->values[COL_LAST_LINE_RECORDS]);
	file->last_length = DatumGetInt32(row->values[COL_LAST_LENGTH]);
	file->records = DatumGetInt64(row->values[COL_RECORDS]);
	file->rescued = DatumGetInt64(row->values[COL_RESCUED]);
	file->quarantined = DatumGetInt64(row->values[COL_QUARANTINED]);
	file->loaded_at = DatumGetTimestampTz(row->values[COL_LOADED_AT]);
	file->update_id = DatumGetInt64(row->values[COL_UPDATE_ID]);
	file->stamp.changed_at = get_time(row, COL_CHANGED_AT);
	file->stamp.born_at = get_time(row, COL_BORN_AT);
	file->gone_at = DatumGetTimestampTz(row->values[COL_GONE_AT]);
	file->loaded_as = catalog_get_text(row, COL_LOADED_AS);
}

static void
open_flow(CatalogScan *scan, int32 flow_id)
{
	catalog_open(scan, "file", "file_pkey");
	catalog_where(scan, COL_FLOW_ID, Int32GetDatum(flow_id));
}

/* The files come in the order of their paths' bytes.  Under one path, those that are gone are
 * first. */
FileScan *
file_scan_begin(int32 flow_id)
{
	FileScan *scan = palloc0(sizeof(FileScan));

	open_flow(&scan->scan, flow_id);
	return scan;
}

/* NULL at the end.  The result lasts until the next call. */
const LoadedFile *
file_scan_next(FileScan *scan)
{
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(scan));
	bool found = catalog_next(&scan->scan);

	if (found && scan->file.path != NULL)
		pfree(scan->file.path);
	if (found && scan->file.loaded_as != NULL)
		pfree(scan->file.loaded_as);
	if (found)
		from_row(&scan->file, &scan->scan.row);
	MemoryContextSwitchTo(previous);
	return found ? &scan->file : NULL;
}

void
file_scan_end(FileScan *scan)
{
	catalog_close(&scan->scan);
}

/* Go to the row that has the file's key.  False if there is none. */
static bool
open_one(CatalogScan *scan, const LoadedFile *file)
{
	open_flow(scan, file->flow_id);
	catalog_where(scan, COL_PATH, CStringGetTextDatum(file->path));
	ScanKeyInit(&scan->keys[scan->key_count++], COL_GONE_AT + 1, BTEqualStrategyNumber,
				F_TIMESTAMPTZ_EQ, TimestampTzGetDatum(file->gone_at));
	return catalog_next(scan);
}

void
file_save(const LoadedFile *file)
{
	CatalogRow row = {0};
	CatalogScan scan;

	row.values[COL_FLOW_ID] = Int32GetDatum(file->flow_id);
	catalog_set_text(&row, COL_PATH, file->path);
	row.values[COL_SIZE] = Int64GetDatum(file->stamp.size);
	row.values[COL_MODIFIED_AT] = TimestampTzGetDatum(file->stamp.modified_at);
	row.values[COL_IS_REPLACED] = BoolGetDatum(file->is_replaced);
	row.values[COL_WAS_OVERWRITTEN] = BoolGetDatum(file->was_overwritten);
	row.values[COL_INODE] = Int64GetDatum(file->stamp.inode);
	row.values[COL_LOADED_SIZE] = Int64GetDatum(file->loaded_size);
	row.values[COL_CHECKSUM] = UInt32GetDatum(file->checksum);
	row.values[COL_LAST_LINE] = Int64GetDatum(file->last_line);
	row.values[COL_LAST_LINE_RECORDS] = Int64GetDatum(file->last_line_records);
	row.values[COL_LAST_LENGTH] = Int32GetDatum(file->last_length);
	row.values[COL_RECORDS] = Int64GetDatum(file->records);
	row.values[COL_RESCUED] = Int64GetDatum(file->rescued);
	row.values[COL_QUARANTINED] = Int64GetDatum(file->quarantined);
	row.values[COL_LOADED_AT] = TimestampTzGetDatum(file->loaded_at);
	row.values[COL_UPDATE_ID] = Int64GetDatum(file->update_id);
	catalog_set_nonzero(&row, COL_CHANGED_AT, file->stamp.changed_at);
	catalog_set_nonzero(&row, COL_BORN_AT, file->stamp.born_at);
	row.values[COL_GONE_AT] = TimestampTzGetDatum(file->gone_at);
	catalog_set_text(&row, COL_LOADED_AS, file->loaded_as);

	(void) open_one(&scan, file);
	catalog_save(&scan, &row);
	catalog_close(&scan);
}

void
file_forget(const LoadedFile *file)
{
	CatalogScan scan;

	if (open_one(&scan, file))
		catalog_delete(&scan);
	catalog_close(&scan);
}

void
file_forget_all(int32 flow_id)
{
	CatalogScan scan;

	open_flow(&scan, flow_id);
	(void) catalog_delete_all(&scan);
}
