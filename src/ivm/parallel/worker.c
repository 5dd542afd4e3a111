/*
 * A parallel worker that runs a chain for the rows that its leader sends.
 *
 * The server has given it the leader's role, settings and snapshot.  It writes to no table.
 */
#include "postgres.h"

#include "storage/proc.h"

#include "ivm/parallel/job.h"
#include "ivm/parallel/packet.h"

typedef struct ResultSender
{
	shm_mq_handle *queue;
	StringInfoData packet;
} ResultSender;

PGDLLEXPORT void dlt_parallel_main(dsm_segment *segment, shm_toc *toc);

static void
send_packet(ResultSender *sender)
{
	if (shm_mq_send(sender->queue, sender->packet.len, sender->packet.data, false, true) !=
		SHM_MQ_SUCCESS)
		ereport(ERROR, errcode(ERRCODE_ADMIN_SHUTDOWN),
				errmsg("the refresh that started this parallel worker has ended"));
	resetStringInfo(&sender->packet);
}

static void
send_result(TupleTableSlot *row, void *arg)
{
	ResultSender *sender = arg;

	packet_add(&sender->packet, row);
	if (sender->packet.len >= PACKET_BYTES)
		send_packet(sender);
}

/* The leader detaches from the queue of rows once it has sent them all. */
static void
run_chain(Joiner *joiner, const ChainPlan *plan, shm_mq_handle *rows, ResultSender *sender)
{
	const Step *driver = list_nth(plan->join->inputs, plan->driver);
	Chain *chain = chain_begin(joiner, plan, (RowSink){send_result, sender});
	PacketReader reader = packet_reader(weighted_desc(driver->desc), chain_input(chain));
	Size length;
	void *data;

	send_packet(sender);
	while (shm_mq_receive(rows, &length, &data, false) == SHM_MQ_SUCCESS)
		packet_read(&reader, data, length);
	chain_end(chain);
	send_packet(sender);
}

void
dlt_parallel_main(dsm_segment *segment, shm_toc *toc)
{
	WorkerQueues queues = job_queues(toc, ParallelWorkerNumber);
	ResultSender sender;
	shm_mq_handle *rows;
	ChainPlan plan;
	Joiner *joiner;

	shm_mq_set_receiver(queues.rows, MyProc);
	shm_mq_set_sender(queues.results, MyProc);
	rows = shm_mq_attach(queues.rows, segment, NULL);
	sender.queue = shm_mq_attach(queues.results, segment, NULL);
	initStringInfo(&sender.packet);

	if ((joiner = job_load(segment, toc, &plan)) != NULL)
	{
		Pass *pass = joiner->pass;

		run_chain(joiner, &plan, rows, &sender);
		joiner_end(joiner);
		job_report(toc, pass);
		pass_end(pass);
	}
	shm_mq_detach(rows);
	shm_mq_detach(sender.queue);
}
