/* A scheduler's slot in shared memory: its claim to its database, and where it gets its news. */
#ifndef DLT_WORKER_SCHEDULER_SLOT_H
#define DLT_WORKER_SCHEDULER_SLOT_H

#include "shmem/shared_state.h"

extern bool scheduler_slot_claim(Oid database);
extern void scheduler_slot_note_connected(void);
extern void scheduler_slot_set_state(bool is_serving, bool is_listening);
extern News scheduler_slot_take_news(void);
extern bool scheduler_slot_try_leave(TimestampTz due_at);

extern void scheduler_slot_set_starving(bool is_starving);
extern bool scheduler_slot_is_crowded(void);
extern bool scheduler_slot_try_yield(TimestampTz now, TimestampTz due_at);

#endif
