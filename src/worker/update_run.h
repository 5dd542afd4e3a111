/* The scheduler's state for one running update: its jobs, retries and outcome. */
#ifndef DLT_WORKER_UPDATE_RUN_H
#define DLT_WORKER_UPDATE_RUN_H

#include "catalog/pipeline.h"
#include "shmem/shared_state.h"
#include "worker/agenda.h"

typedef struct UpdateRun
{
	MemoryContext context; /* that holds all of it */
	Update *update;
	Pipeline *pipeline;
	List *agenda;
	UpdateState outcome; /* that it will have once its agenda is done */
	char *error;
	char *failed_dataset;
	TimestampTz failed_at; /* when that dataset was last tried */
	bool has_told_of_wait;
} UpdateRun;

extern UpdateRun *update_run_create(int64 update_id, List *active, const UpdateRun *old);
extern void update_run_start_job(UpdateRun *run, AgendaEntry *entry);
extern void update_run_end_job(UpdateRun *run, const Job *job);
extern void update_run_tell_of_wait(UpdateRun *run);
extern bool update_run_is_over(const UpdateRun *run);
extern bool update_run_try_end(UpdateRun *run);
extern void update_run_note_mail_failure(int64 update_id, const char *why);

#endif
