/*
 * Results as rows: aligned for people, or as objects for --json.
 */
#ifndef PGDLT_TABLE_H
#define PGDLT_TABLE_H

#include "cli/util/array.h"

typedef struct Column
{
	const char *name;
	bool is_number; /* or, if it is only for JSON, any other value that is JSON already */
	bool is_status; /* its words have colours */
	bool is_json_only;
	bool is_text_only;
	int width; /* at least; it grows with the rows */
} Column;

typedef struct Table
{
	const char *key; /* in the JSON object */
	Column *columns; /* the last has no name */
	Array objects;
	Array waiting; /* rows that are yet to be printed */
	bool has_heading;
} Table;

extern void table_add(Table *table, const char **cells, bool is_printed);
extern void table_flush(Table *table);
extern void table_finish(Table *table);
extern char *table_tally(const Array *statuses);

#endif
