/*
 * The records of a CSV file.  format.h describes these callbacks.
 */
#ifndef DLT_FORMAT_CSV_READER_H
#define DLT_FORMAT_CSV_READER_H

#include "format/format.h"

extern FileReader *csv_reader_open(FileSpan span, const FormatOptions *options,
								   const Matcher *matcher);
extern bool csv_reader_next(FileReader *file);
extern bool csv_implies_decimal_point(const FileReader *file, const Field *field);

#endif
