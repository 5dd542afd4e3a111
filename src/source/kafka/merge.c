/*
 * Putting the messages of a topic's partitions in the order in which they were written.
 *
 * Kafka orders only the messages of one partition, and a key moves to another when partitions are
 * added.  This is a k-way merge of the partitions' new messages.  It keeps each partition's order,
 * and chooses between partitions by the best evidence that there is:
 *
 * 1. The positions of change events, unless their times contradict them.
 * 2. The growth of the topic, if the timestamps contradict it.  See growth.c.
 * 3. The timestamps.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "source/kafka/growth.h"
#include "source/kafka/merge.h"
#include "source/kafka/packed.h"
#include "source/kafka/rank.h"
#include "util/compat.h"

#define LEAST_KILOBYTES 64

/* The new messages of one partition. */
typedef struct MergeInput
{
	Tuplestorestate *messages; /* packed; or NULL if there are none */
	TupleTableSlot *slot;
	MemoryContext context; /* for the head */

	/* The next message. */
	const Message *head;
	LogPlace place;
	int stage;
	bool may_be_delete;
	bool follows_delete; /* it is the tombstone of the message before it */
} MergeInput;

struct Merge
{
	MemoryContext context;
	const char *topic;
	MessageDecoder *decoder; /* NULL unless the messages are change events */
	Growth *growth;
	int count;
	MergeInput *inputs;
	binaryheap *heap; /* of the inputs that have a head, with the earliest on top */
	bool is_top_taken;
};

static int
compare_numbers(int64 a, int64 b)
{
	return (a > b) - (a < b);
}

/* For a snapshot's row and a streamed event.  Lower positions come both before and after it. */
static int
compare_with_snapshot(const LogPlace *row, const LogPlace *event)
{
	return row->mark.log != LOG_NONE && row->mark.log == event->mark.log &&
				   row->mark.position < event->mark.position ?
			   -1 :
			   0;
}

/* Order two change events by position and time.  Returns 0 if those do not tell. */
static int
compare_events(const LogPlace *a, const LogPlace *b)
{
	int by_time = a->mark.time && b->mark.time ? compare_numbers(a->mark.time, b->mark.time) : 0;
	int by_position;

	if (a->op == 0 || b->op == 0)
		return 0;
	if (a->op == DEBEZIUM_SNAPSHOT && b->op != DEBEZIUM_SNAPSHOT)
		return compare_with_snapshot(a, b);
	if (a->op != DEBEZIUM_SNAPSHOT && b->op == DEBEZIUM_SNAPSHOT)
		return -compare_with_snapshot(b, a);
	if (a->mark.log != b->mark.log || a->mark.log == LOG_NONE)
		return by_time;

	/* The halves of a change of key have one position. */
	by_position = log_compare(&a->mark, &b->mark);
	if (by_position == 0 && a->mark.log != LOG_OF_TIME)
		return (b->op == DEBEZIUM_DELETE) - (a->op == DEBEZIUM_DELETE);
	return by_position * by_time >= 0 ? by_position : 0;
}

static int
compare_heads(const MergeInput *a, const MergeInput *b)
{
	int order = b->follows_delete - a->follows_delete;

	if (order == 0)
		order = compare_events(&a->place, &b->place);
	if (order == 0)
		order = compare_numbers(a->stage, b->stage);
	if (order == 0)
		order = compare_numbers(a->head->timestamp, b->head->timestamp);
	return order != 0 ? order : compare_numbers(a->head->partition, b->head->partition);
}

/* The heap has its largest on top. */
static int
compare_inputs(Datum a, Datum b, void *arg)
{
	return compare_heads((MergeInput *) DatumGetPointer(b), (MergeInput *) DatumGetPointer(a));
}

static void
spool(Merge *self, TopicScan *scan, TupleDesc desc)
{
	MemoryContext row_context =
		AllocSetContextCreate(self->context, "dlt row", ALLOCSET_DEFAULT_SIZES);
	const Message *message;

	MemoryContextSwitchTo(row_context);
	while ((message = topic_scan_next(scan)) != NULL)
	{
		MergeInput *input = &self->inputs[message->partition];
		Datum packed = PointerGetDatum(message_pack(message));

		MemoryContextSwitchTo(self->context);
		if (input->messages == NULL)
		{
			input->messages =
				tuplestore_begin_heap(false, false, Max(work_mem / self->count, LEAST_KILOBYTES));
			input->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
			input->context =
				AllocSetContextCreate(self->context, "dlt merge input", ALLOCSET_SMALL_SIZES);
		}
		tuplestore_putvalues(input->messages, desc, &packed, &(bool){false});
		growth_add(self->growth, message);
		MemoryContextSwitchTo(row_context);
		MemoryContextReset(row_context);
	}
	MemoryContextSwitchTo(self->context);
	MemoryContextDelete(row_context);
}

/*
 * Take all the messages of a topic scan that has been begun.  Call outside any subtransaction that
 * they are read in, and call merge_rewind() next.
 */
Merge *
merge_create(TopicScan *scan, MessageDecoder *decoder)
{
	const FlowOffsets *flow_offsets = scan->flow_offsets;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt merge", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Merge *self = palloc0(sizeof(Merge));
	TupleDesc desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, NULL, BYTEAOID, -1, 0);
	self->context = context;
	self->topic = flow_offsets->watermarks->consumer->topic;
	self->decoder = rank_has_events(flow_offsets->call) ? decoder : NULL;
	self->count = flow_offsets->watermarks->count;
	self->growth = growth_create((int) flow_offsets->topic->ranks.fewest_partitions, self->count);
	self->inputs = palloc0(sizeof(MergeInput) * self->count);
	self->heap = binaryheap_allocate(self->count, compare_inputs, NULL);
	spool(self, scan, desc);
	growth_settle(self->growth);
	MemoryContextSwitchTo(previous);
	return self;
}

/* Load the input's next message as its head.  Returns false if it has none. */
static bool
advance(const Merge *self, MergeInput *input)
{
	MemoryContext previous = MemoryContextSwitchTo(self->context);
	bool was_delete = input->may_be_delete;
	bool has_one = tuplestore_gettupleslot(input->messages, true, false, input->slot);

	MemoryContextReset(input->context);
	MemoryContextSwitchTo(input->context);
	input->place = (LogPlace){0};
	if (has_one)
	{
		TupleTableSlot *row;
		char *fault;
		bool is_null;

		input->head =
			message_unpack(DatumGetByteaPP(slot_getattr(input->slot, 1, &is_null)), self->topic);
		input->stage = growth_stage(self->growth, input->head);
		input->follows_delete = was_delete && input->head->value.data == NULL;

		/* An event of another record type is not read far enough to tell. */
		input->may_be_delete =
			self->decoder != NULL && input->head->header_count != UNREADABLE_HEADERS &&
			(message_decode(self->decoder, input->head, &input->place, &row, &fault) ==
				 DECODED_OTHER ||
			 input->place.op == DEBEZIUM_DELETE);
	}
	MemoryContextSwitchTo(previous);
	return has_one;
}

/* Go to the first message. */
void
merge_rewind(Merge *self)
{
	binaryheap_reset(self->heap);
	self->is_top_taken = false;
	for (int i = 0; i < self->count; i++)
	{
		MergeInput *input = &self->inputs[i];

		if (input->messages == NULL)
			continue;
		tuplestore_rescan(input->messages);
		input->may_be_delete = false;
		if (advance(self, input))
			binaryheap_add(self->heap, PointerGetDatum(input));
	}
}

/* The next message, which lasts until the next call; or NULL.  This may use the decoder. */
const Message *
merge_next(Merge *self)
{
	CHECK_FOR_INTERRUPTS();
	if (self->is_top_taken)
	{
		Datum top = binaryheap_first(self->heap);

		if (advance(self, (MergeInput *) DatumGetPointer(top)))
			binaryheap_replace_first(self->heap, top);
		else
			(void) binaryheap_remove_first(self->heap);
	}
	self->is_top_taken = !binaryheap_empty(self->heap);
	return self->is_top_taken ?
			   ((MergeInput *) DatumGetPointer(binaryheap_first(self->heap)))->head :
			   NULL;
}

void
merge_free(Merge *self)
{
	for (int i = 0; i < self->count; i++)
	{
		if (self->inputs[i].messages != NULL)
			tuplestore_end(self->inputs[i].messages);
	}
	MemoryContextDelete(self->context);
}
