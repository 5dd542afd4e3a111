/*
 * Pipelines that have been declared.
 */
#ifndef DLT_PIPELINE_H
#define DLT_PIPELINE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* catalog.sql describes the fields. */
typedef struct Pipeline
{
	char *name;
	bool is_declared;
	Oid owner_type;
	Oid owner; /* InvalidOid unless it is declared, and has its type */
	bool is_continuous;
	char *schedule;
	char *time_zone;
	TimestampTz next_run_at;
	bool is_development;
	int max_workers;
	int retries;
	List *notify;
	bool had_schema;
} Pipeline;

extern void pipeline_lock(const char *name);
extern bool pipeline_try_lock(const char *name);
extern Pipeline *pipeline_get(const char *name);
extern List *pipeline_all(void);
extern void pipeline_take(Pipeline *pipeline);
extern void pipeline_save(const Pipeline *pipeline);
extern void pipeline_delete(const Pipeline *pipeline);

#endif
