/*
 * What the extension's processes tell each other through shared memory.
 */
#ifndef DLT_BOARD_H
#define DLT_BOARD_H

#include "datatype/timestamp.h"
#include "storage/latch.h"
#include "storage/spin.h"

#define MAX_DESKS 64
#define MAX_SEATS 64
#define MAX_WAKES 16
#define MAX_JOB_DATASETS 64
#define MAX_ERROR_BYTES 200

/* What has happened in a database since its scheduler last looked. */
typedef struct News
{
	bool has_definitions; /* datasets, pipelines or updates have changed */
	bool has_prepared;	  /* a transaction that changed a source was prepared */
	int source_count;	  /* above MAX_WAKES, any source may have changed */
	int32 sources[MAX_WAKES];
} News;

/* For a database that has a scheduler, or will need one. */
typedef struct Desk
{
	Oid database; /* InvalidOid if the desk is free */
	pid_t pid;	  /* of the scheduler, or 0 */
	Latch *latch;
	bool is_serving;	/* it has found work to do */
	bool is_listening;	/* for changes to sources */
	bool is_starving;	/* it has jobs, no worker, and no slot for one */
	bool has_failed;	/* the last one could not connect */
	TimestampTz due_at; /* when the launcher is to start one, or 0 */
	News news;
} Desk;

typedef enum SeatState
{
	SEAT_FREE,
	SEAT_STARTING,
	SEAT_IDLE,
	SEAT_WORKING,
	SEAT_DONE
} SeatState;

typedef enum JobResult
{
	JOB_DONE,
	JOB_BUSY, /* it met a lock or a concurrent change, which is no failure */
	JOB_FAILED,
	JOB_CANCELLED,
	JOB_LOST /* its worker has gone */
} JobResult;

/* Refreshing one dataset, or several that read the same topic, for one update. */
typedef struct Job
{
	int64 update_id;
	int dataset_count;
	int32 dataset_ids[MAX_JOB_DATASETS];
	bool follows_kafka; /* it leaves a consumer with its worker */
	bool has_waited_long;
	TimestampTz started_at;

	JobResult result;
	bool has_more;	/* it took only a part of the backlog */
	bool is_polled; /* no commit tells when it has work */
	bool met_outage;
	char error[MAX_ERROR_BYTES];
} Job;

/* For a worker.  The ticket tells it from earlier ones on the same seat. */
typedef struct Seat
{
	SeatState state;
	Oid database;
	uint32 ticket;
	pid_t pid;
	Latch *latch;
	Latch *scheduler_latch;
	Job job;
} Seat;

typedef struct Board
{
	slock_t mutex; /* for all of it */
	bool has_launcher;
	bool launcher_wants_slot;
	TimestampTz yielded_at; /* when a scheduler last gave up its slot */
	int desks_in_use;
	uint32 last_ticket;
	Desk desks[MAX_DESKS];
	Seat seats[MAX_SEATS];
} Board;

extern void board_init(void);
extern void *board_try_attach(const char *name, Size size);
extern Board *board_get(void);
extern Board *board_try_get(void);

extern Desk *board_find_desk(Board *board, Oid database, bool may_add);
extern void board_free_desk(Board *board, Desk *desk);
extern bool board_has_starving(const Board *board, const Desk *except);
extern bool board_is_listening(void);

#endif
