/*
 * The chunks that hypertables among the sources are known to have had.
 */
#ifndef DLT_CHUNK_H
#define DLT_CHUNK_H

#include "nodes/pg_list.h"

extern List *chunk_list(int32 source_id);
extern void chunk_add(int32 source_id, Oid relid);
extern void chunk_remove(int32 source_id, List *relids);

#endif
