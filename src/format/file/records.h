/*
 * The records of a file, whatever its format.
 */
#ifndef DLT_RECORDS_H
#define DLT_RECORDS_H

#include "format/file/csv_reader.h"
#include "format/file/json_reader.h"

typedef struct Records
{
	Record record;
	CsvReader *sheet; /* one of these two */
	Objects *objects;
} Records;

extern Format format_of_name(const char *name, const FormatOptions *options);
extern Records *records_open(FileSpan span, const FormatOptions *options, const Matcher *matcher);

/* NULL at the end.  Call in a short-lived memory context. */
static inline Record *
records_next(Records *records)
{
	bool has_next = records->sheet ? csv_reader_next(records->sheet, &records->record) :
									 objects_next(records->objects, &records->record);

	return has_next ? &records->record : NULL;
}

#endif
