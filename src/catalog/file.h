/*
 * The files that flows have loaded.
 */
#ifndef DLT_FILE_H
#define DLT_FILE_H

#include "datatype/timestamp.h"

/* files.sql describes the fields. */
typedef struct LoadedFile
{
	int32 flow_id;
	char *path;
	int64 size;
	TimestampTz modified_at;
	bool is_replaced;
	bool was_overwritten;
	int64 inode;
	int64 loaded_size;
	uint32 checksum;
	int64 last_line;
	int64 last_line_records;
	int32 last_length;
	int64 records;
	int64 rescued;
	int64 quarantined;
	TimestampTz loaded_at;
	int64 update_id;
} LoadedFile;

typedef struct FileScan FileScan;

extern FileScan *file_scan_begin(int32 flow_id);
extern const LoadedFile *file_scan_next(FileScan *scan);
extern void file_scan_end(FileScan *scan);

extern LoadedFile *file_get(int32 flow_id, const char *path);
extern void file_save(const LoadedFile *file);
extern void file_forget_all(int32 flow_id);

#endif
