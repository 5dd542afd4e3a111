/*
 * What a leader and its parallel workers share to run one chain.
 *
 * A worker compiles the view again from its query, and takes part only if that gives the leader's
 * signature; so the two can name steps by their numbers.  The deltas that the chain needs for old
 * rows go through a temporary file, so that shared memory holds little more than the queues.
 */
#include "postgres.h"

#include <fcntl.h>

#include "catalog/pg_proc.h"
#include "optimizer/clauses.h"
#include "rewrite/rewriteHandler.h"
#include "storage/buffile.h"
#include "storage/proc.h"
#include "storage/sharedfileset.h"
#include "utils/lsyscache.h"

#include "ivm/parallel/job.h"
#include "ivm/parallel/nodes.h"
#include "ivm/parallel/packet.h"
#include "util/clock_text.h"
#include "util/compat.h"
#include "util/extension.h"

#define ROWS_QUEUE_BYTES (4 * (Size) PACKET_BYTES)
#define RESULTS_QUEUE_BYTES (16 * (Size) PACKET_BYTES)
#define REASON_BYTES 512

#define DELTAS_FILE "deltas"

enum
{
	KEY_HEADER = 1,
	KEY_TREE,
	KEY_PLACES,
	KEY_FETCHES
};

/* The parts of the job that are nodes, in the order of their list. */
enum
{
	TREE_QUERY,
	TREE_CONDITIONS,
	TREE_AUXILIARY_VIEWS,
	TREE_SIGNATURE,
	TREE_CHAIN
};

typedef struct JobHeader
{
	int32 dataset_id;
	Oid owner;
	RefreshPolicy policy;
	int step; /* whose delta the chain is for */
	SharedFileSet files;
	int64 state_rows[FLEXIBLE_ARRAY_MEMBER];
} JobHeader;

/* One worker's part of the shared memory.  A queue must begin at an aligned address. */
typedef struct WorkerPlace
{
	char rows[ROWS_QUEUE_BYTES] pg_attribute_aligned(MAXIMUM_ALIGNOF);
	char results[RESULTS_QUEUE_BYTES];
	char why_partial[REASON_BYTES]; /* or empty */
	Oid table_read_whole;
	bool has_read_clock; /* see util/clock_text.c */
} WorkerPlace;

/* In the file, what comes before each packet of a delta. */
typedef struct PacketHeader
{
	int step;
	int length;
} PacketHeader;

typedef struct DeltaWriter
{
	BufFile *file;
	int step;
	StringInfoData packet;
} DeltaWriter;

/*
 * Is the step fit for parallel mode?  While a chain has workers, its leader may run any step
 * without state in parallel mode. Opening a state with a column of a domain may start a
 * subtransaction, which that mode forbids.
 */
static bool
step_is_parallel_safe(const Step *step)
{
	if (step->state == NULL)
		return max_parallel_hazard((Query *) list_make4(step->quals, step->targets, step->sublinks,
														step->lateral)) == PROPARALLEL_SAFE;
	for (int i = 0; i < step->desc->natts; i++)
	{
		if (get_typtype(TupleDescAttr(step->desc, i)->atttypid) == TYPTYPE_DOMAIN)
			return false;
	}
	return true;
}

/* Can workers run the chain, which has begun, with no delta that does not fit in memory? */
bool
job_is_possible(Joiner *joiner, const ChainPlan *plan)
{
	foreach_ptr(Step, step, joiner->pass->plan->steps)
	{
		if (!step_is_parallel_safe(step))
			return false;
	}
	foreach_ptr(Hop, hop, plan->hops)
	{
		if (hop->reads_old_rows &&
			joiner_changes(joiner, list_nth(plan->join->inputs, hop->operand)) == NULL)
			return false;
	}
	return true;
}

static void
write_packet(DeltaWriter *writer)
{
	PacketHeader header = {writer->step, writer->packet.len};

	BufFileWrite(writer->file, &header, sizeof(header));
	BufFileWrite(writer->file, writer->packet.data, writer->packet.len);
	resetStringInfo(&writer->packet);
}

static void
write_row(TupleTableSlot *row, void *arg)
{
	DeltaWriter *writer = arg;

	packet_add(&writer->packet, row);
	if (writer->packet.len >= PACKET_BYTES)
		write_packet(writer);
}

/* The steps whose old rows the chain reads, each once. */
static List *
old_operands(const ChainPlan *plan)
{
	List *steps = NIL;

	foreach_ptr(Hop, hop, plan->hops)
	{
		if (hop->reads_old_rows)
			steps = list_append_unique_ptr(steps, list_nth(plan->join->inputs, hop->operand));
	}
	return steps;
}

static void
write_deltas(Joiner *joiner, const ChainPlan *plan, FileSet *files)
{
	DeltaWriter writer = {BufFileCreateFileSet(files, DELTAS_FILE)};

	initStringInfo(&writer.packet);
	foreach_ptr(Step, step, old_operands(plan))
	{
		writer.step = step->number;
		row_set_read(joiner_changes(joiner, step), (RowSink){write_row, &writer});
		write_packet(&writer);
	}
	BufFileClose(writer.file);
}

static void
read_deltas(Pass *pass, const ChainPlan *plan, FileSet *files)
{
	BufFile *file = BufFileOpenFileSet(files, DELTAS_FILE, O_RDONLY, false);
	PacketReader *readers = palloc(sizeof(PacketReader) * list_length(pass->plan->steps));
	PacketHeader header;

	foreach_ptr(Step, step, old_operands(plan))
	{
		Delta *delta = pass->deltas[step->number] = delta_create(step->desc);

		delta->is_netted = true;
		readers[step->number] = packet_reader(delta->desc, delta_sink(delta));
	}
	while (BufFileRead(file, &header, sizeof(header)) == sizeof(header))
	{
		char *data = palloc(header.length);

		if (BufFileRead(file, data, header.length) != (Size) header.length)
			elog(ERROR, "the file of deltas for a parallel worker ends too soon");
		packet_read(&readers[header.step], data, header.length);
		pfree(data);
	}
	BufFileClose(file);
}

static void *
add_part(ParallelContext *parallel, uint64 key, Size size)
{
	void *part = shm_toc_allocate(parallel->toc, size);

	shm_toc_insert(parallel->toc, key, part);
	return part;
}

/*
 * Make a parallel context whose workers have yet to be launched.  It may have fewer than were asked
 * for, or none.  The caller is in parallel mode.
 */
ParallelContext *
job_create(Joiner *joiner, const ChainPlan *plan, int workers)
{
	const Dataset *dataset = joiner->pass->dataset;
	const ViewPlan *view = view_plan_with_query(joiner->pass->plan);
	char *tree = nodeToString(list_make5(view->query, view->conditions, dataset->extracts,
										 makeString(view->signature), chain_plan_to_node(plan)));
	Size state_bytes = sizeof(int64) * dataset->state_count;
	Size fetch_bytes = sizeof(pg_atomic_uint64) * list_length(view->steps);
	ParallelContext *parallel = CreateParallelContext(DLT_LIBRARY, "dlt_parallel_main", workers);
	WorkerPlace *places;
	JobHeader *header;

	shm_toc_estimate_chunk(&parallel->estimator, sizeof(JobHeader) + state_bytes);
	shm_toc_estimate_chunk(&parallel->estimator, strlen(tree) + 1);
	shm_toc_estimate_chunk(&parallel->estimator, sizeof(WorkerPlace) * workers);
	shm_toc_estimate_chunk(&parallel->estimator, fetch_bytes);
	shm_toc_estimate_keys(&parallel->estimator, 4);
	InitializeParallelDSM(parallel);
	if (parallel->nworkers == 0)
		return parallel;

	header = add_part(parallel, KEY_HEADER, sizeof(JobHeader) + state_bytes);
	*header = (JobHeader){dataset->id, dataset->owner, dataset->policy, joiner->step->number};
	for (int i = 0; i < dataset->state_count; i++)
		header->state_rows[i] = dataset->state_rows[i];
	SharedFileSetInit(&header->files, parallel->seg);
	if (old_operands(plan) != NIL)
		write_deltas(joiner, plan, &header->files.fs);
	memcpy(add_part(parallel, KEY_TREE, strlen(tree) + 1), tree, strlen(tree) + 1);

	joiner->shared_fetches = add_part(parallel, KEY_FETCHES, fetch_bytes);
	for (int i = 0; i < list_length(view->steps); i++)
		pg_atomic_init_u64(&joiner->shared_fetches[i], 0);

	places = add_part(parallel, KEY_PLACES, sizeof(WorkerPlace) * workers);
	for (int i = 0; i < workers; i++)
	{
		shm_mq_set_sender(shm_mq_create(places[i].rows, ROWS_QUEUE_BYTES), MyProc);
		shm_mq_set_receiver(shm_mq_create(places[i].results, RESULTS_QUEUE_BYTES), MyProc);
		places[i].why_partial[0] = '\0';
		places[i].table_read_whole = InvalidOid;
		places[i].has_read_clock = false;
	}
	return parallel;
}

static WorkerPlace *
place_of(shm_toc *toc, int worker)
{
	return (WorkerPlace *) shm_toc_lookup(toc, KEY_PLACES, false) + worker;
}

WorkerQueues
job_queues(shm_toc *toc, int worker)
{
	WorkerPlace *place = place_of(toc, worker);

	return (WorkerQueues){(shm_mq *) place->rows, (shm_mq *) place->results};
}

/* In a worker: begin a joiner like the leader's, and get the chain.  NULL if the steps differ. */
Joiner *
job_load(dsm_segment *segment, shm_toc *toc, ChainPlan *plan)
{
	JobHeader *header = shm_toc_lookup(toc, KEY_HEADER, false);
	List *tree = stringToNode(shm_toc_lookup(toc, KEY_TREE, false));
	Dataset *dataset = palloc(sizeof(Dataset));
	Pass *pass = palloc(sizeof(Pass));
	const ViewPlan *view;
	Joiner *joiner;

	*dataset = (Dataset){.id = header->dataset_id,
						 .owner = header->owner,
						 .policy = header->policy,
						 .extracts = list_nth(tree, TREE_AUXILIARY_VIEWS),
						 .state_rows = header->state_rows};
	AcquireRewriteLocks(list_nth(tree, TREE_QUERY), true, false);
	view = view_compile(list_nth(tree, TREE_QUERY), dataset, list_nth(tree, TREE_CONDITIONS));
	if (strcmp(view->signature, strVal(list_nth(tree, TREE_SIGNATURE))) != 0)
		return NULL;

	*pass = (Pass){dataset, view, .environment = create_queryEnv(),
				   .deltas = palloc0(sizeof(Delta *) * list_length(view->steps)),
				   .may_change = palloc0(sizeof(bool) * list_length(view->steps))};
	*plan = chain_plan_from_node(list_nth(tree, TREE_CHAIN), view->steps);
	if (old_operands(plan) != NIL)
	{
		SharedFileSetAttach(&header->files, segment);
		read_deltas(pass, plan, &header->files.fs);
	}
	joiner = joiner_begin(pass, list_nth(view->steps, header->step));
	joiner->shared_fetches = shm_toc_lookup(toc, KEY_FETCHES, false);
	return joiner;
}

/* In a worker that is done: tell the leader if it read a table whole, or text by the clock. */
void
job_report(shm_toc *toc, const Pass *pass, bool has_read_clock)
{
	WorkerPlace *place = place_of(toc, ParallelWorkerNumber);

	place->has_read_clock = has_read_clock;
	place->table_read_whole = pass->table_read_whole;
	if (pass->why_partial != NULL)
		strlcpy(place->why_partial, pass->why_partial, REASON_BYTES);
}

/* In the leader, once all workers have finished. */
void
job_collect_reports(const ParallelContext *parallel, Pass *pass)
{
	for (int i = 0; i < parallel->nworkers_launched; i++)
	{
		const WorkerPlace *place = place_of(parallel->toc, i);

		if (place->has_read_clock)
			clock_text_note_found();
		if (OidIsValid(place->table_read_whole))
			pass->table_read_whole = place->table_read_whole;
		if (pass->why_partial == NULL && place->why_partial[0] != '\0')
			pass->why_partial =
				MemoryContextStrdup(GetMemoryChunkContext(pass->deltas), place->why_partial);
	}
}
