/*
 * The option schema of read_files and read_kafka.
 */
#ifndef DLT_SOURCE_SCHEMA_H
#define DLT_SOURCE_SCHEMA_H

#include "access/tupdesc.h"
#include "lib/stringinfo.h"

extern List *schema_parse(const char *schema);
extern TupleDesc schema_resolve(List *definitions, const char *function,
								bool (*is_extra)(const char *name));
extern void schema_explain(StringInfo out, TupleDesc desc, int count);

#endif
