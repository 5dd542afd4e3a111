/*
 * What flows have settled about the columns of their files.
 */
#ifndef DLT_CONVENTION_H
#define DLT_CONVENTION_H

#include "nodes/pg_list.h"

/* conventions.sql describes the fields. */
typedef struct StoredConvention
{
	int32 flow_id;
	const char *path;
	const char *column_name;
	int32 convention;
	char basis;
	char *currency;
	const char *file;
	int64 line;
} StoredConvention;

extern List *convention_list(int32 flow_id);
extern void convention_save(const StoredConvention *stored);
extern void convention_forget_all(int32 flow_id);

#endif
