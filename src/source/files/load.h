/*
 * Reading the rows of one file.
 */
#ifndef DLT_FILE_LOAD_H
#define DLT_FILE_LOAD_H

#include "catalog/file.h"
#include "format/file/decoder.h"
#include "source/files/call.h"
#include "source/files/report.h"
#include "source/files/table_log.h"
#include "util/query.h"

/* For one call of read_files. */
typedef struct FileLoader
{
	const FileCall *call;
	RowSink sink;
	bool sink_is_prompt; /* the sink does not buffer, so its errors are about the current row */
	int64 bytes;		 /* of the records that it has been given */

	const FileReport *report; /* these two may be NULL */
	Findings *findings;
	Decoder *decoder;
	TableLogs *logs;
	bool is_rereading;
	int64 watched_count; /* of the file's records */
} FileLoader;

extern FileLoader *loader_create(const FileCall *call, FileReport *report, const char *key);
extern FileLoader *loader_for_rereading(const FileLoader *original, RowSink sink);
extern void loader_read(FileLoader *loader, FileSpan span, LoadedFile *progress);

#endif
