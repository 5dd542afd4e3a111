/*
 * Working out a CSV file's delimiter, and where its header is.
 */
#ifndef DLT_FORMAT_CSV_DIALECT_H
#define DLT_FORMAT_CSV_DIALECT_H

#include "format/csv/split.h"
#include "format/file/text.h"
#include "format/value/matcher.h"
#include "format/value/options.h"

extern bool dialect_detect(Text *text, const FormatOptions *options, const Matcher *matcher,
						   CsvDialect *dialect, int64 *skipped_line);

#endif
