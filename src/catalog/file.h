/*
 * The files that flows have loaded.
 */
#ifndef DLT_FILE_H
#define DLT_FILE_H

#include "datatype/timestamp.h"

/* What the file system tells of a file.  A time that is not known is 0. */
typedef struct FileStamp
{
	int64 size;
	int64 inode;
	TimestampTz modified_at;
	TimestampTz changed_at;
	TimestampTz born_at;
} FileStamp;

/* files.sql describes the fields. */
typedef struct LoadedFile
{
	int32 flow_id;
	char *path;
	FileStamp stamp;
	bool is_replaced;
	bool was_overwritten;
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
	TimestampTz gone_at;
	char *loaded_as; /* or NULL */
} LoadedFile;

static inline bool
file_is_gone(const LoadedFile *file)
{
	return !TIMESTAMP_IS_NOEND(file->gone_at);
}

/* The checksum of an object that was read only in parts.  It is also that of no bytes. */
#define NO_CHECKSUM 0

static inline bool
file_has_checksum(const LoadedFile *file)
{
	return file->checksum != NO_CHECKSUM || file->loaded_size == 0;
}

typedef struct FileScan FileScan;

extern FileScan *file_scan_begin(int32 flow_id);
extern const LoadedFile *file_scan_next(FileScan *scan);
extern void file_scan_end(FileScan *scan);

extern void file_save(const LoadedFile *file);
extern void file_forget(const LoadedFile *file);
extern void file_forget_all(int32 flow_id);

#endif
