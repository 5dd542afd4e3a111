/*
 * Waking a database's scheduler, when the transaction that has news for it commits.
 */
#ifndef DLT_SHMEM_WAKE_H
#define DLT_SHMEM_WAKE_H

#include "postmaster/bgworker.h"

#define NO_SLOT_HINT "Raise max_worker_processes."

extern void wake_init(void);
extern void wake_for_source(int32 source_id);
extern void wake_at_once(int32 source_id);
extern void wake_for_definitions(void);
extern void wake_or_summon(void);
extern bool wake_will_summon(void);

extern bool scheduler_launch(Oid database, BackgroundWorkerHandle **handle);
extern bool scheduler_summon(void);

#endif
