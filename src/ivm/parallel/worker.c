/*
 * A parallel worker that runs a chain for the rows that its leader sends.
 *
 * The server has given it the leader's role, settings and snapshot.  It writes to no table.
 */
#include "postgres.h"

#include "storage/proc.h"

#include "ivm/parallel/job.h"
#include "ivm/parallel/packet.h"
#include "util/clock_text.h"

typedef struct Worker
{
	Joiner *joiner;
	ChainPlan plan;
	shm_mq_handle *rows;
	shm_mq_handle *results;
	StringInfoData packet; /* of results */
} Worker;

PGDLLEXPORT void dlt_parallel_main(dsm_segment *segment, shm_toc *toc);

static void
send_packet(Worker *self)
{
	if (shm_mq_send(self->results, self->packet.len, self->packet.data, false, true) !=
		SHM_MQ_SUCCESS)
		ereport(ERROR, errcode(ERRCODE_ADMIN_SHUTDOWN),
				errmsg("the refresh that started this parallel worker has ended"));
	resetStringInfo(&self->packet);
}

static void
send_result(TupleTableSlot *row, void *arg)
{
	Worker *self = arg;

	packet_add(&self->packet, row);
	if (self->packet.len >= PACKET_BYTES)
		send_packet(self);
}

/* Run the chain on the leader's rows, until it detaches from their queue, having sent them all. */
static void
run_chain(void *arg)
{
	Worker *self = arg;
	const Step *driver = list_nth(self->plan.join->inputs, self->plan.driver);
	Chain *chain = chain_begin(self->joiner, &self->plan, (RowSink){send_result, self});
	PacketReader reader = packet_reader(weighted_desc(driver->desc), chain_input(chain));
	Size length;
	void *data;

	/* An empty packet tells the leader that this worker is ready. */
	send_packet(self);
	while (shm_mq_receive(self->rows, &length, &data, false) == SHM_MQ_SUCCESS)
		packet_read(&reader, data, length);
	chain_end(chain);
	send_packet(self);
}

void
dlt_parallel_main(dsm_segment *segment, shm_toc *toc)
{
	WorkerQueues queues = job_queues(toc, ParallelWorkerNumber);
	Worker self;

	shm_mq_set_receiver(queues.rows, MyProc);
	shm_mq_set_sender(queues.results, MyProc);
	self.rows = shm_mq_attach(queues.rows, segment, NULL);
	self.results = shm_mq_attach(queues.results, segment, NULL);
	initStringInfo(&self.packet);

	self.joiner = job_load(segment, toc, &self.plan);
	if (self.joiner != NULL)
	{
		Pass *pass = self.joiner->pass;
		bool has_read_clock = clock_text_watch(run_chain, &self);

		joiner_end(self.joiner);
		job_report(toc, pass, has_read_clock);
		pass_end(pass);
	}
	shm_mq_detach(self.rows);
	shm_mq_detach(self.results);
}
