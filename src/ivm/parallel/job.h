/*
 * What a leader and its parallel workers share to run one chain.
 */
#ifndef DLT_PARALLEL_JOB_H
#define DLT_PARALLEL_JOB_H

#include "access/parallel.h"
#include "storage/shm_mq.h"

#include "ivm/join/chain.h"

typedef struct WorkerQueues
{
	shm_mq *rows;	 /* packets of the driver's rows, to the worker */
	shm_mq *results; /* an empty packet when the worker is ready, and then packets of results */
} WorkerQueues;

extern bool job_is_possible(Joiner *joiner, const ChainPlan *plan);
extern ParallelContext *job_create(Joiner *joiner, const ChainPlan *plan, int workers);
extern WorkerQueues job_queues(shm_toc *toc, int worker);
extern Joiner *job_load(dsm_segment *segment, shm_toc *toc, ChainPlan *plan);
extern void job_report(shm_toc *toc, const Pass *pass, bool has_read_clock);
extern void job_collect_reports(const ParallelContext *parallel, Pass *pass);

#endif
