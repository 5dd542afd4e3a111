/*
 * Refreshing one dataset in a worker.
 */
#ifndef DLT_JOB_H
#define DLT_JOB_H

#include "shmem/shared_state.h"

extern void job_run(Job *job);

#endif
