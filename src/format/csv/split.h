/*
 * Splitting CSV into records and fields.
 */
#ifndef DLT_FORMAT_CSV_SPLIT_H
#define DLT_FORMAT_CSV_SPLIT_H

#include "format/value/record.h"

typedef struct CsvDialect
{
	int delimiter; /* these three may be NO_CHARACTER */
	int quote;
	int escape;
	bool has_space; /* after each delimiter */
	bool has_crlf;	/* which is read as LF within a value too */
	bool ends_field[256];
} CsvDialect;

typedef enum CsvResult
{
	CSV_RECORD,
	CSV_NEEDS_MORE,
	CSV_OPEN_QUOTE,
	CSV_STRAY_QUOTE,
	CSV_TOO_WIDE
} CsvResult;

/* What a record takes up, with its line break. */
typedef struct CsvExtent
{
	int length;
	int lines;
} CsvExtent;

extern void csv_dialect_init(CsvDialect *dialect, int delimiter, const FormatOptions *options);
extern CsvResult csv_split(const CsvDialect *dialect, const char *start, const char *end,
						   bool is_complete, Record *record, CsvExtent *extent);

#endif
