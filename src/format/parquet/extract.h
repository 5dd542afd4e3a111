/*
 * Copying the wanted columns of some row groups into a Parquet file of their own, for DuckDB.
 */
#ifndef DLT_FORMAT_PARQUET_EXTRACT_H
#define DLT_FORMAT_PARQUET_EXTRACT_H

#include "nodes/pg_list.h"
#include "storage/fd.h"

#include "format/parquet/footer.h"

extern int64 extract_write(ParquetFooter *footer, List *fields, File file);

#endif
