/*
 * The option schema of read_files and read_kafka.
 */
#ifndef DLT_SOURCE_SCHEMA_H
#define DLT_SOURCE_SCHEMA_H

#include "access/tupdesc.h"
#include "lib/stringinfo.h"

#include "source/call/arguments.h"

/* For a value that does not fit a type which was inferred. */
#define RETYPE_HINT                                                                                \
	"To infer the types anew and load the table again, repeat its definition with reset => true; " \
	"to have them widen, use new_columns => 'add'."

extern List *schema_parse(const char *schema);
extern TupleDesc schema_resolve(List *definitions, const char *function,
								bool (*is_extra)(const char *name));
extern TupleDesc schema_keep_added(TupleDesc declared, TupleDesc earlier, int count,
								   Arguments *arguments);
extern TupleDesc schema_take_types(TupleDesc earlier, TupleDesc inferred);
extern void schema_explain(StringInfo out, TupleDesc desc, int count);

#endif
