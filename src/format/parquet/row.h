/*
 * Making fields of the values in a frame from dlt_parquet.
 */
#ifndef DLT_FORMAT_PARQUET_ROW_H
#define DLT_FORMAT_PARQUET_ROW_H

#include "catalog/pg_attribute.h"

#include "format/parquet/footer.h"
#include "format/value/record.h"

typedef struct RowReader
{
	const ParquetFooter *footer;
	StringInfoData frame; /* its cursor is at the next value */

	int64 line;

	/* Of the field that is being read. */
	const char *field_name;
	bool binary_is_text;
} RowReader;

extern void row_read_field(RowReader *reader, const ParquetNode *node,
						   const FormData_pg_attribute *column, Field *field);

#endif
