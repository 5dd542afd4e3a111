/*
 * The records of a file, whatever its format.
 */
#ifndef DLT_FORMAT_FILE_READER_H
#define DLT_FORMAT_FILE_READER_H

#include "format/format.h"

extern const FormatRoutine *file_format_by_name(const char *name);
extern const FormatRoutine *file_format_stated(const char *name, const FormatOptions *options);
extern const FormatRoutine *file_format_detect(FileSpan span, const FormatOptions *options);
extern bool file_may_hide_truncation(const char *name, const FormatOptions *options);

extern FileReader *reader_open(FileSpan span, const FormatOptions *options, const Matcher *matcher);
extern void reader_rename_repeats(const FileReader *reader);
extern bool reader_match_header(const FileReader *reader, const Matcher *matcher, const char *file);

/* NULL at the end.  Call in a short-lived memory context. */
static inline Record *
reader_next(FileReader *reader)
{
	return reader->format->next(reader) ? &reader->record : NULL;
}

#endif
