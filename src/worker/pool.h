/*
 * A scheduler's workers.
 */
#ifndef DLT_POOL_H
#define DLT_POOL_H

#include "shmem/shared_state.h"

extern bool pool_grow(void);
extern bool pool_is_empty(void);
extern int pool_count(WorkerState state);
extern int pool_count_jobs(int64 update_id);
extern bool pool_holds_up(int32 dataset_id, int64 listener_update_id);

extern void pool_assign(const Job *job);
extern bool pool_collect(Job *job);
extern void pool_cancel(int64 update_id);
extern void pool_shrink(int keep, int idle_ms);
extern void pool_dismiss_all(void);

#endif
