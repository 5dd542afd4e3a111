/*
 * The footer of a Parquet file: its schema, and where the chunks of each row group are.
 */
#ifndef DLT_FORMAT_PARQUET_FOOTER_H
#define DLT_FORMAT_PARQUET_FOOTER_H

#include "format/parquet/schema.h"

/* The pages that one leaf has in one row group. */
typedef struct ColumnChunk
{
	int64 offset;
	int64 size;
	int64 values; /* including nulls and empty lists */
	int32 codec;
	bool is_encrypted;
} ColumnChunk;

typedef struct ParquetFooter
{
	ThriftReader reader;
	FileSpan data; /* the file up to its footer */
	ParquetNode *root;

	/* Spark wrote early dates and times of these types by the Julian calendar. */
	bool has_julian_dates;
	bool has_julian_int96;

	int32 groups_left;
	int64 stated_rows;
	int64 rows_so_far;

	/* Of the current row group. */
	int64 rows;
	ColumnChunk *chunks; /* one for each leaf */
} ParquetFooter;

extern ParquetFooter *footer_open(FileSpan span);
extern bool footer_next_group(ParquetFooter *footer);

#endif
