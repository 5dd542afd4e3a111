/*
 * The open stores of feeds.
 */
#ifndef DLT_CATALOG_ROSTER_H
#define DLT_CATALOG_ROSTER_H

#include "nodes/pg_list.h"
#include "utils/snapshot.h"

extern List *roster_list(int32 dataset_id, Snapshot snapshot);
extern bool roster_has(int32 dataset_id, const char *name);
extern int roster_set(int32 dataset_id, List *names);
extern void roster_remove(int32 dataset_id, const char *name);

#endif
