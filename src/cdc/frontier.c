/*
 * The source's transactions that a batch of change events may have cut in two.
 *
 * The "frontier" of a batch is the last transaction that it has seen in each partition.  A
 * partition has its transactions one after another, so only those can be unfinished.  A transaction
 * is identified by the time of its commit.
 */
#include "postgres.h"

#include "cdc/frontier.h"

/* A bound on the array, since a table of messages may hold any number as a partition. */
#define MAX_PARTITIONS 65536

typedef struct LastEvent
{
	int64 seq;
	TimestampTz transaction; /* 0 if the partition has had no event */
} LastEvent;

struct Frontier
{
	bool is_unknown; /* so any transaction may be unfinished */
	bool is_sorted;	 /* the events are by transaction, and no longer by partition */
	int count;
	LastEvent *events;
};

Frontier *
frontier_create(void)
{
	Frontier *self = palloc(sizeof(Frontier));

	*self = (Frontier){.count = 1, .events = palloc0(sizeof(LastEvent))};
	return self;
}

/* Note a change event.  Events may come in any order, but all before frontier_is_open(). */
void
frontier_note(Frontier *self, int32 partition, int64 seq, TimestampTz transaction)
{
	LastEvent *last;

	Assert(!self->is_sorted);
	if (partition < 0 || partition >= MAX_PARTITIONS)
	{
		self->is_unknown = true;
		return;
	}
	if (partition >= self->count)
	{
		self->events = repalloc(self->events, sizeof(LastEvent) * (partition + 1));
		memset(self->events + self->count, 0, sizeof(LastEvent) * (partition + 1 - self->count));
		self->count = partition + 1;
	}
	last = &self->events[partition];
	if (last->transaction == 0 || seq >= last->seq)
		*last = (LastEvent){seq, transaction};
}

static int
compare_transactions(const void *a, const void *b)
{
	TimestampTz first = ((const LastEvent *) a)->transaction;
	TimestampTz second = ((const LastEvent *) b)->transaction;

	return (first > second) - (first < second);
}

/* May a later batch have more of this transaction? 0 stands for an unknown one. */
bool
frontier_is_open(Frontier *self, TimestampTz transaction)
{
	if (self->is_unknown || transaction == 0)
		return true;
	if (!self->is_sorted)
		qsort(self->events, self->count, sizeof(LastEvent), compare_transactions);
	self->is_sorted = true;
	return bsearch(&(LastEvent){0, transaction}, self->events, self->count, sizeof(LastEvent),
				   compare_transactions) != NULL;
}
