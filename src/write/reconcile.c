/*
 * Applying weighted rows to a table.
 *
 * The rows come netted, with those of one key together.  One that goes and one that comes with
 * the same key make an update.  Inserts wait until the end, when it is known that every row which
 * was to go has been found.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "util/compat.h"
#include "write/reconcile.h"

struct Reconciler
{
	const Target *target;
	RowKey *whole;
	bool can_update;
	Finder *finder;
	Writer *writer;
	Tuplestorestate *inserts;
	bool has_missed; /* a row to be deleted was not found */

	/* The row that waits for a partner, if any: a delete if the tid is valid, else an insert. */
	TupleTableSlot *waiting;
	ItemPointerData waiting_tid;
};

/* The rows must have been netted with the target's key. */
Reconciler *
reconcile_begin(const Target *target, Tally *tally)
{
	Reconciler *self = palloc0(sizeof(Reconciler));

	self->target = target;
	self->whole = row_key_create(target->desc, row_first_columns(target->desc->natts), MATCH_IMAGE);

	/* Rows that agree on a key of all their columns can still differ, as 1.0 and 1.00 do. */
	self->can_update = target->key->count < target->desc->natts ||
					   (target->key->match == MATCH_VALUE && !target->is_state);
	self->finder = finder_open(target, false);
	self->writer = writer_open_target(target, tally);
	self->inserts = tuplestore_begin_heap(false, false, work_mem);
	self->waiting = MakeSingleTupleTableSlot(target->desc, &TTSOpsMinimalTuple);
	return self;
}

/* Delete the row if the tid is valid, and otherwise queue it to be inserted. */
static void
write_alone(Reconciler *self, TupleTableSlot *row, ItemPointer tid)
{
	if (tid_is_valid(tid))
		writer_delete(self->writer, tid);
	else
		tuplestore_puttupleslot(self->inserts, row);
}

static void
stop_waiting(Reconciler *self)
{
	if (!TTS_EMPTY(self->waiting))
		write_alone(self, self->waiting, &self->waiting_tid);
	ExecClearTuple(self->waiting);
}

/* Make an update of this row and the waiting one if they are partners; else have this one wait. */
static void
write_one(Reconciler *self, TupleTableSlot *row, ItemPointer tid)
{
	bool goes = tid_is_valid(tid);

	if (!self->can_update)
		write_alone(self, row, tid);
	else if (!TTS_EMPTY(self->waiting) && goes != tid_is_valid(&self->waiting_tid) &&
			 row_key_equal(self->target->key, self->waiting, row))
	{
		writer_update(self->writer, goes ? tid : &self->waiting_tid, goes ? self->waiting : row);
		ExecClearTuple(self->waiting);
	}
	else
	{
		stop_waiting(self);
		ExecCopySlot(self->waiting, row);
		self->waiting_tid = *tid;
	}
}

/* A NetCallback: insert or delete as many copies of the row as its weight says. */
void
reconcile_row(const NetRow *net, void *reconciler)
{
	Reconciler *self = reconciler;
	int64 remaining = net->weight;
	ItemPointerData nowhere;

	if (net->stored_at != NULL)
	{
		write_one(self, net->row, net->stored_at);
		return;
	}
	ItemPointerSetInvalid(&nowhere);
	for (; remaining > 0; remaining--)
	{
		CHECK_FOR_INTERRUPTS();
		write_one(self, net->row, &nowhere);
	}
	if (remaining < 0)
		finder_seek(self->finder, net->row);
	while (remaining < 0 && finder_next(self->finder))
	{
		if (!row_key_equal(self->whole, self->finder->row, net->row))
			continue;
		write_one(self, net->row, &self->finder->stored->tts_tid);
		remaining++;
	}
	self->has_missed |= remaining < 0;
}

/*
 * Write the inserts.  Returns false if a row to be deleted was missing; the table is then in no
 * known state.
 */
bool
reconcile_end(Reconciler *self)
{
	stop_waiting(self);
	finder_close(self->finder);
	if (self->has_missed)
		writer_forget_waiting(self->writer);
	else
		(void) sink_drain(self->inserts, self->target->desc, writer_sink(self->writer));
	tuplestore_end(self->inserts);
	writer_close(self->writer);
	return !self->has_missed;
}

/* Put all of the table's rows, so that netting leaves the difference.  Returns how many. */
int64
reconcile_put_stored(const Target *target, Netter *netter)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt row", ALLOCSET_DEFAULT_SIZES);
	Finder *finder = finder_open(target, true);
	int64 count = 0;

	for (; finder_next(finder); count++)
	{
		MemoryContext previous = MemoryContextSwitchTo(row_context);

		net_put_stored(netter, finder->row, &finder->stored->tts_tid);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(row_context);
	}
	finder_close(finder);
	MemoryContextDelete(row_context);
	return count;
}
