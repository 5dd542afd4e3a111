/*
 * The open stores of feeds.
 */
#ifndef DLT_CATALOG_STORE_LIST_H
#define DLT_CATALOG_STORE_LIST_H

#include "nodes/pg_list.h"
#include "utils/snapshot.h"

extern List *store_list_get(int32 dataset_id, Snapshot snapshot);
extern bool store_list_has(int32 dataset_id, const char *name);
extern int store_list_set(int32 dataset_id, List *names);
extern void store_list_remove(int32 dataset_id, const char *name);

#endif
