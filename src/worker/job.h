/*
 * Refreshing one dataset in a worker.
 */
#ifndef DLT_JOB_H
#define DLT_JOB_H

#include "util/board.h"

extern void job_run(Job *job);

#endif
