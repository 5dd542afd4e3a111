/*
 * The logs that say which of a folder's data files count.
 */
#ifndef DLT_SOURCE_FILES_TABLE_LOG_H
#define DLT_SOURCE_FILES_TABLE_LOG_H

#include "format/format.h"
#include "source/files/commits.h"

typedef struct TableLogs TableLogs;

extern TableLogs *table_logs_create(void);
extern CommitStatus table_logs_check(TableLogs *self, const ListedFile *listed,
									 const FormatRoutine *format);
extern bool table_log_has_name(const char *name, size_t length);

#endif
