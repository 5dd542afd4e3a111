/*
 * The records of a CSV file.
 */
#ifndef DLT_FORMAT_FILE_CSV_READER_H
#define DLT_FORMAT_FILE_CSV_READER_H

#include "format/file/dialect.h"

typedef struct CsvReader
{
	Field *header; /* the name and the column of each field, and its value in the header */
	int width;	   /* up to the last field that has a name */
	int64 header_line;
	int64 skipped_line; /* the first above it that has several values, or 0 */

	Text *text;
	const FormatOptions *options;
	bool is_empty;
	CsvDialect dialect;
	bool quotes_all;  /* the header does, so an empty value may be quoted too */
	bool has_columns; /* they are known, and not being inferred */

	int least_fields; /* that a row has; 0 before the first */
	int most_fields;
	struct Profile *profile;
	bool has_rows;
	bool follows_break; /* see Setting */
} CsvReader;

extern CsvReader *csv_reader_open(Text *text, const FormatOptions *options, const Matcher *matcher,
								  Record *record);
extern bool csv_reader_match(const CsvReader *reader, const Matcher *matcher);
extern bool csv_reader_next(CsvReader *reader, Record *record);

#endif
