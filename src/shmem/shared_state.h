/*
 * What the extension's processes tell each other through shared memory.
 */
#ifndef DLT_SHMEM_SHARED_STATE_H
#define DLT_SHMEM_SHARED_STATE_H

#include "datatype/timestamp.h"
#include "storage/latch.h"
#include "storage/spin.h"

#define MAX_SCHEDULER_SLOTS 64
#define MAX_WORKER_SLOTS 64
#define MAX_WAKES 16
#define MAX_JOB_DATASETS 64
#define MAX_ERROR_BYTES 200

/* The "news" for a scheduler: what has committed in its database since it last looked. */
typedef struct News
{
	bool has_definitions; /* datasets, pipelines or updates have changed */
	bool has_prepared;	  /* a transaction that changed a source was prepared */
	int source_count;	  /* above MAX_WAKES, any source may have changed */
	int32 sources[MAX_WAKES];
} News;

/* For a database that has a scheduler, or will need one. */
typedef struct SchedulerSlot
{
	Oid database; /* InvalidOid if the slot is free */
	pid_t pid;	  /* of the scheduler, or 0 */
	Latch *latch;
	bool is_serving;	/* it has found work to do */
	bool is_listening;	/* for changes to sources */
	bool is_starving;	/* it has jobs, no worker, and no slot for one */
	bool has_failed;	/* the last one could not connect */
	TimestampTz due_at; /* when the launcher is to start one, or 0 */
	News news;
} SchedulerSlot;

typedef enum WorkerState
{
	WORKER_FREE,
	WORKER_STARTING,
	WORKER_IDLE,
	WORKER_WORKING,
	WORKER_DONE
} WorkerState;

typedef enum JobResult
{
	JOB_DONE,
	JOB_BUSY, /* it met a lock or a concurrent change, which is no failure */
	JOB_FAILED,
	JOB_CANCELLED,
	JOB_LOST /* its worker has gone */
} JobResult;

/* Refreshing one dataset, or several that share a subscription, for one update. */
typedef struct Job
{
	int64 update_id;
	int dataset_count;
	int32 dataset_ids[MAX_JOB_DATASETS];
	bool stays_connected; /* its worker keeps its connections afterwards */
	bool has_waited_long;
	TimestampTz started_at;

	JobResult result;
	bool has_more;	/* it took only a part of the backlog */
	bool is_polled; /* no commit tells when it has work */
	bool met_outage;
	char error[MAX_ERROR_BYTES];
} Job;

/* A worker's mailbox.  The ticket tells the worker from earlier users of the slot. */
typedef struct WorkerSlot
{
	WorkerState state;
	Oid database;
	uint32 ticket;
	pid_t pid;
	Latch *latch;
	Latch *scheduler_latch;
	Job job;
} WorkerSlot;

typedef struct SharedState
{
	slock_t mutex; /* for all of it */
	bool has_launcher;
	bool launcher_wants_slot;
	TimestampTz yielded_at; /* when a scheduler last gave up its slot */
	int schedulers_in_use;
	uint32 last_ticket;
	SchedulerSlot schedulers[MAX_SCHEDULER_SLOTS];
	WorkerSlot workers[MAX_WORKER_SLOTS];
} SharedState;

extern void shared_state_init(void);
extern void *shared_state_try_attach(const char *name, Size size);
extern SharedState *shared_state_get(void);
extern SharedState *shared_state_try_get(void);

extern SchedulerSlot *scheduler_slot_find(SharedState *shared, Oid database, bool may_add);
extern void scheduler_slot_free(SharedState *shared, SchedulerSlot *slot);
extern bool shared_state_has_starving(const SharedState *shared, const SchedulerSlot *except);
extern bool shared_state_is_listening(void);

#endif
