/*
 * Ordering a writer's changes so that unique values can pass from row to row.
 *
 * Only the table's final state has to meet its constraints.  So inserts wait until the end, and so
 * does an update that wants a value which another row still has.  The waiting updates are tried
 * again while that helps, which keeps to an order that plain statements could have had.  Those that
 * are left, in cycles or very long chains, are written together and checked afterwards.
 *
 * A subscriber checks its constraints row by row, and would stop for good at such a cycle.  So in a
 * published table those rows are all deleted and then inserted, as when the server moves rows
 * between partitions.  Triggers, foreign keys and change logs still see updates.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/catalog.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "util/compat.h"
#include "util/desc.h"
#include "write/writer_state.h"

/* Putting a chain in order can take quadratic time, so tries are limited to this many. */
#define MAX_TRIES(updates) ((2 * (updates)) + 10000)

struct Reorder
{
	Writer *writer;
	UniqueChecker *unique;
	Tuplestorestate *inserts;
	TupleTableSlot *insert_row; /* the given columns */
	Tuplestorestate *updates;	/* past their BEFORE triggers and their other constraints */
	TupleTableSlot *update_row; /* all of the table's columns, and then the tid */
};

/* Call in the writer's memory context. */
Reorder *
reorder_begin(Writer *writer, const Target *target)
{
	Reorder *self = palloc0(sizeof(Reorder));
	TupleDesc update_desc = columns_add_int64(writer->desc, 1);

	self->writer = writer;
	self->unique = unique_begin(writer);
	self->inserts = tuplestore_begin_heap(false, false, work_mem);
	self->insert_row = MakeSingleTupleTableSlot(target->desc, &TTSOpsVirtual);
	self->updates = tuplestore_begin_heap(false, false, work_mem);
	self->update_row = MakeSingleTupleTableSlot(update_desc, &TTSOpsVirtual);
	return self;
}

void
reorder_hold_insert(Reorder *self, TupleTableSlot *row)
{
	row_store(self->insert_row, row, self->writer->column_count);
	tuplestore_puttupleslot(self->inserts, self->insert_row);
}

/*
 * Have an update wait if another row has a unique value that it needs, and return whether it does.
 * Both rows have all the table's columns.
 */
bool
reorder_hold_update(Reorder *self, ItemPointer tid, TupleTableSlot *old_row,
					TupleTableSlot *new_row)
{
	int width = self->writer->desc->natts;

	if (!unique_may_differ(self->unique, old_row, new_row) ||
		!unique_is_taken(self->unique, new_row, tid))
		return false;
	row_store(self->update_row, new_row, width);
	self->update_row->tts_values[width] = Int64GetDatum(tid_to_int64(tid));
	self->update_row->tts_isnull[width] = false;
	tuplestore_puttupleslot(self->updates, self->update_row);
	return true;
}

/* Put a waiting update into the writer's old_row and new_row, and return its tid. */
static ItemPointerData
load_update(Writer *writer, TupleTableSlot *waiting)
{
	int width = writer->desc->natts;
	ItemPointerData tid;

	slot_getallattrs(waiting);
	tid = tid_from_int64(DatumGetInt64(waiting->tts_values[width]));
	ResetPerTupleExprContext(writer->estate);
	writer_fetch_old_row(writer, &tid);
	row_store(writer->new_row, waiting, width);
	writer->new_row->tts_tableOid = RelationGetRelid(writer->table);
	return tid;
}

static void
retry_update(TupleTableSlot *waiting, void *arg)
{
	Reorder *self = arg;
	ItemPointerData tid = load_update(self->writer, waiting);

	if (unique_is_taken(self->unique, self->writer->new_row, &tid))
		tuplestore_puttupleslot(self->updates, waiting);
	else
		writer_store_update(self->writer, &tid, NULL);
}

static void
drain_updates(Reorder *self, Tuplestorestate *updates, RowCallback callback)
{
	(void) sink_drain(updates, self->update_row->tts_tupleDescriptor, (RowSink){callback, self});
}

/* Try the waiting updates in rounds, until a round makes no progress or the tries run out. */
static void
retry_updates(Reorder *self)
{
	int64 count = tuplestore_tuple_count(self->updates);
	int64 tries_left = MAX_TRIES(count);

	while (count > 0 && count <= tries_left)
	{
		Tuplestorestate *tried = self->updates;

		self->updates = tuplestore_begin_heap(false, false, work_mem);
		drain_updates(self, tried, retry_update);
		tuplestore_end(tried);
		if (tuplestore_tuple_count(self->updates) == count)
			return;
		tries_left -= count;
		count = tuplestore_tuple_count(self->updates);
	}
}

static void
force_update(TupleTableSlot *waiting, void *arg)
{
	Reorder *self = arg;
	Writer *writer = self->writer;
	ItemPointerData tid = load_update(writer, waiting);

	cascades_put(writer->cascades, writer->old_row, writer->new_row);
	writer_store_update(writer, &tid, self->unique);
}

static void
move_out(TupleTableSlot *waiting, void *arg)
{
	Writer *writer = ((Reorder *) arg)->writer;
	ItemPointerData tid = load_update(writer, waiting);

	writer_move_out(writer, &tid);
}

static void
move_in(TupleTableSlot *waiting, void *arg)
{
	Writer *writer = ((Reorder *) arg)->writer;
	ItemPointerData tid = load_update(writer, waiting);

	cascades_put(writer->cascades, writer->old_row, writer->new_row);
	writer_move_in(writer, &tid);
}

static bool
publishes_all_changes(Relation table)
{
	PublicationDesc publications;

	if (!RelationIsLogicallyLogged(table))
		return false;
	RelationBuildPublicationDesc(table, &publications);
	return publications.pubactions.pubinsert && publications.pubactions.pubupdate &&
		   publications.pubactions.pubdelete;
}

/* Write the updates that could not be ordered; see the top of the file. */
static void
write_together(Reorder *self)
{
	self->writer->cascades = cascades_begin(self->writer->info);
	if (publishes_all_changes(self->writer->table))
	{
		drain_updates(self, self->updates, move_out);
		drain_updates(self, self->updates, move_in);
	}
	else
		drain_updates(self, self->updates, force_update);
}

void
reorder_forget(Reorder *self)
{
	tuplestore_clear(self->inserts);
	tuplestore_clear(self->updates);
}

/* Write all that waits.  Call in the writer's memory context, after its last delete. */
void
reorder_end(Reorder *self)
{
	Assert(self->writer->reorder == NULL);
	retry_updates(self);
	if (tuplestore_tuple_count(self->updates) > 0)
		write_together(self);
	tuplestore_end(self->updates);
	unique_end(self->unique);
	(void) sink_drain(self->inserts, self->insert_row->tts_tupleDescriptor,
					  writer_sink(self->writer));
	tuplestore_end(self->inserts);
}
