/*
 * The hashes of the rows that a flow gave when it ran once.
 */
#ifndef DLT_ONCE_ROWS_H
#define DLT_ONCE_ROWS_H

#include "nodes/pg_list.h"

/* catalog.sql describes the fields. */
typedef struct OnceRowsPart
{
	int32 flow_id;
	int32 number;
	List *columns;
	int count;
	int64 *hashes;
	List *types;
} OnceRowsPart;

extern OnceRowsPart *once_rows_get(int32 flow_id, int32 number);
extern void once_rows_add(const OnceRowsPart *part);
extern void once_rows_rename_column(int32 flow_id, const char *from, const char *to);
extern void once_rows_forget(int32 flow_id);

#endif
