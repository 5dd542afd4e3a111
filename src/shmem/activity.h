/*
 * What dlt's views need to know, and no committed row can tell.
 */
#ifndef DLT_SHMEM_ACTIVITY_H
#define DLT_SHMEM_ACTIVITY_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* A call of dlt.refresh that is under way. */
typedef struct RunningRefresh
{
	pid_t pid; /* 0 if the slot is free */
	Oid database;
	int64 update_id;
	int32 dataset_id;		/* that it is working on or waiting for; at first 0 */
	TimestampTz started_at; /* with that dataset */
} RunningRefresh;

extern Size activity_size(void);

extern void activity_begin_refresh(int64 update_id);
extern void activity_set_dataset(int32 dataset_id);
extern void activity_end_refresh(void);
extern List *activity_list_refreshes(void);

extern void activity_prepare(void);
extern void activity_note_failure(Oid relid, TimestampTz at, const char *message);
extern char *activity_find_failure(Oid relid, TimestampTz after);
extern void activity_replace_failure(Oid relid, const char *message);
extern void activity_note_purge(void);
extern TimestampTz activity_last_purge(void);

extern void activity_set_launch(Oid database, bool is_launching);
extern bool activity_is_launching(void);
extern void activity_set_starved(const int64 *update_ids, int count);
extern bool activity_is_starved(int64 update_id);

#endif
