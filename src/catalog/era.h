/*
 * The ranges of numbers that a feed has given out.
 */
#ifndef DLT_CATALOG_ERA_H
#define DLT_CATALOG_ERA_H

#include "datatype/timestamp.h"
#include "utils/snapshot.h"

/* feeds.sql describes the fields. */
typedef struct Era
{
	int32 dataset_id;
	int64 first_seq;
	int64 last_seq;
	TimestampTz server_start;
	Oid database_oid;
	Oid table_oid;
} Era;

extern Era *era_find(int32 dataset_id, int64 seq, Snapshot snapshot);
extern void era_save(const Era *era);
extern void era_forget_all(int32 dataset_id);

#endif
