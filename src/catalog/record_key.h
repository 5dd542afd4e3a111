/*
 * The key of each record that a feed has ever routed.
 */
#ifndef DLT_CATALOG_RECORD_KEY_H
#define DLT_CATALOG_RECORD_KEY_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

typedef struct RecordKey
{
	int32 dataset_id;
	char *record;
	List *names;
	List *types; /* as SQL */
} RecordKey;

extern List *record_key_list(int32 dataset_id);
extern TupleDesc record_key_columns(const RecordKey *key);
extern void record_key_save(int32 dataset_id, const char *record, List *names, TupleDesc columns);
extern void record_key_forget_all(int32 dataset_id);

#endif
