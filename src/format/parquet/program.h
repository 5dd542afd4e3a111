/*
 * The server's side of the program dlt_parquet, which decodes pages with DuckDB.
 */
#ifndef DLT_FORMAT_PARQUET_PROGRAM_H
#define DLT_FORMAT_PARQUET_PROGRAM_H

#include "lib/stringinfo.h"
#include "storage/fd.h"

typedef struct Program Program;

extern Program *program_acquire(const char *file_name);
extern void program_release(Program *program);
extern File program_input(const Program *program);
extern void program_begin(Program *program);
extern bool program_read_frame(Program *program, StringInfo frame);

#endif
