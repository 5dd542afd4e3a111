/*
 * Which updates are to run, by what the catalog says.
 */
#ifndef DLT_WORKER_UPDATES_H
#define DLT_WORKER_UPDATES_H

#include "catalog/update.h"

typedef struct UpdateQueue
{
	List *active;		/* of Update, running or queued */
	TimestampTz due_at; /* the next time that a schedule calls for, or 0 */
	bool is_held_up;	/* by someone who is changing a pipeline, so look again soon */
} UpdateQueue;

extern UpdateQueue updates_advance(void);

#endif
