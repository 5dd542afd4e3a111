/*
 * Weighted rows that wait for their turn.
 *
 * This is a priority queue on an integer column.  Rows wait in a heap, in batches of one turn. When
 * the heap outgrows work_mem it is written out in order, as a run; the next turn is then the least
 * of the heap's and those at the heads of the runs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "ivm/delta/queue.h"
#include "ivm/step/choice.h"
#include "util/compat.h"
#include "write/net.h"

/* A run goes to disk past this many kilobytes. */
#define RUN_MEMORY 32

/* What a row costs besides itself, if it is alone in its batch. */
#define ROW_OVERHEAD 128

typedef struct Batch
{
	pairingheap_node node;
	int32 turn;
	List *rows; /* of MinimalTuple */
} Batch;

typedef struct Run
{
	Tuplestorestate *rows;
	TupleTableSlot *head; /* empty once the run is used up */
} Run;

struct RowQueue
{
	MemoryContext context;
	MemoryContext row_context;
	TupleTableSlot *slot;
	int turn_column;
	pairingheap *batches;
	Batch *last; /* the one that got the last row, if it is still in the heap */
	Size bytes;
	Size max_bytes;
	List *runs;
};

/* The heap gives its greatest node first. */
static int
compare_batches(const pairingheap_node *a, const pairingheap_node *b, void *arg)
{
	int32 first = ((const Batch *) a)->turn;
	int32 second = ((const Batch *) b)->turn;

	return (first < second) - (first > second);
}

/* desc has the rows' columns without the weight.  The turn is an integer that is never null. */
RowQueue *
row_queue_create(TupleDesc desc, int turn_column)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt queue", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	RowQueue *queue = palloc0(sizeof(RowQueue));

	queue->context = context;
	queue->row_context = AllocSetContextCreate(context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	queue->slot = MakeSingleTupleTableSlot(weighted_desc(desc), &TTSOpsMinimalTuple);
	queue->turn_column = turn_column;
	queue->batches = pairingheap_allocate(compare_batches, NULL);
	queue->max_bytes = choice(true) ? (Size) work_mem * 1024 : 4 * ROW_OVERHEAD;
	MemoryContextSwitchTo(previous);
	return queue;
}

static int32
turn_of(const RowQueue *queue, TupleTableSlot *row)
{
	bool is_null;

	return DatumGetInt32(slot_getattr(row, queue->turn_column + 1, &is_null));
}

static int64
first_batch_turn(const RowQueue *queue)
{
	if (pairingheap_is_empty(queue->batches))
		return NO_TURN;
	return ((Batch *) pairingheap_first(queue->batches))->turn;
}

/* Take the first batch out of the heap, and pass its rows to the sink. */
static void
take_batch(RowQueue *queue, RowSink sink, MemoryContext row_context)
{
	Batch *batch = (Batch *) pairingheap_remove_first(queue->batches);
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(queue->slot->tts_tupleDescriptor, &TTSOpsMinimalTuple);

	queue->last = NULL;
	foreach_ptr(MinimalTupleData, row, batch->rows)
		queue->bytes -= row->t_len + ROW_OVERHEAD;
	foreach_ptr(MinimalTupleData, row, batch->rows)
	{
		CHECK_FOR_INTERRUPTS();
		sink_put(sink, row_context, ExecStoreMinimalTuple(row, slot, true));
	}
	ExecDropSingleTupleTableSlot(slot);
	list_free(batch->rows);
	pfree(batch);
}

static void
advance_run(const RowQueue *queue, Run *run)
{
	MemoryContext previous = MemoryContextSwitchTo(queue->context);

	(void) tuplestore_gettupleslot(run->rows, true, false, run->head);
	MemoryContextSwitchTo(previous);
}

static void
write_run(RowQueue *queue)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	Run *run = palloc(sizeof(Run));

	run->rows = tuplestore_begin_heap(false, false, RUN_MEMORY);
	run->head = MakeSingleTupleTableSlot(queue->slot->tts_tupleDescriptor, &TTSOpsMinimalTuple);
	while (!pairingheap_is_empty(queue->batches))
		take_batch(queue, sink_to_tuplestore(run->rows), row_context);
	advance_run(queue, run);
	queue->runs = lappend(queue->runs, run);
	MemoryContextDelete(row_context);
}

static void
put_row(TupleTableSlot *row, void *arg)
{
	RowQueue *queue = arg;
	int32 turn = turn_of(queue, row);
	MemoryContext previous = MemoryContextSwitchTo(queue->context);
	MinimalTuple copy = ExecCopySlotMinimalTuple(row);

	if (queue->last == NULL || queue->last->turn != turn)
	{
		queue->last = palloc0(sizeof(Batch));
		queue->last->turn = turn;
		pairingheap_add(queue->batches, &queue->last->node);
	}
	queue->last->rows = lappend(queue->last->rows, copy);
	queue->bytes += copy->t_len + ROW_OVERHEAD;
	if (queue->bytes > queue->max_bytes)
		write_run(queue);
	MemoryContextSwitchTo(previous);
}

/* Return the sink that puts weighted rows in the queue. */
RowSink
row_queue_sink(RowQueue *queue)
{
	return (RowSink){put_row, queue};
}

/* The least turn of any row; NO_TURN if there is no row. */
int64
row_queue_next_turn(const RowQueue *queue)
{
	int64 turn = first_batch_turn(queue);

	foreach_ptr(Run, run, queue->runs)
		turn = Min(turn, turn_of(queue, run->head));
	return turn;
}

static void
end_run(Run *run)
{
	ExecDropSingleTupleTableSlot(run->head);
	tuplestore_end(run->rows);
	pfree(run);
}

/*
 * Take the rows of a turn out of the queue, which has none of an earlier one, and pass them to the
 * sink.  The sink may put in rows for later turns.
 */
void
row_queue_take(RowQueue *queue, int64 turn, RowSink sink)
{
	Assert(turn <= row_queue_next_turn(queue));
	while (first_batch_turn(queue) == turn)
		take_batch(queue, sink, queue->row_context);

	for (int i = 0; i < list_length(queue->runs); i++)
	{
		Run *run = list_nth(queue->runs, i);

		while (!TTS_EMPTY(run->head) && turn_of(queue, run->head) == turn)
		{
			CHECK_FOR_INTERRUPTS();
			sink_put(sink, queue->row_context, run->head);
			advance_run(queue, run);
		}
		if (!TTS_EMPTY(run->head))
			continue;
		end_run(run);
		queue->runs = list_delete_nth_cell(queue->runs, i--);
	}
}

void
row_queue_free(RowQueue *queue)
{
	foreach_ptr(Run, run, queue->runs)
		end_run(run);
	MemoryContextDelete(queue->context);
}
