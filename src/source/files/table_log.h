/*
 * Refusing the data files of Delta Lake, Iceberg and Hudi tables.
 */
#ifndef DLT_SOURCE_FILES_TABLE_LOG_H
#define DLT_SOURCE_FILES_TABLE_LOG_H

#include "lib/stringinfo.h"

#include "format/value/options.h"
#include "source/files/listing.h"

extern void table_log_refuse(const ListedFile *listed, FileSpan span, const FormatOptions *options,
							 StringInfo cleared);

#endif
