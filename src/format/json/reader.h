/*
 * The records of a JSON file.  format.h describes these callbacks.
 */
#ifndef DLT_FORMAT_JSON_READER_H
#define DLT_FORMAT_JSON_READER_H

#include "format/format.h"

extern bool json_recognize_text(const char *text);
extern FileReader *json_reader_open(FileSpan span, const FormatOptions *options,
									const Matcher *matcher);
extern bool json_reader_next(FileReader *file);
extern bool json_implies_decimal_point(const FileReader *file, const Field *field);

#endif
