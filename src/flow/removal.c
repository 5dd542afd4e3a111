/*
 * Deleting rows of a streaming table without stopping its streams, for dlt.purge and for retention.
 */
#include "postgres.h"

#include "catalog/source.h"
#include "cdc/erase.h"
#include "cdc/ledger.h"
#include "cdc/snapshot_undo.h"
#include "flow/removal.h"
#include "pipeline/loss.h"
#include "totals/forget.h"
#include "util/compat.h"

typedef struct Purge
{
	Oid relid;
	Writer *statement;
	Writer *writer; /* that one, or a partition's */
	Oid member;		/* which the latter writes */
	MemoryContext context;
	bool logs_rows;
	Eraser *eraser; /* for a target of events */
} Purge;

/* Views and CHANGES see the rows go, and a stream that has not started has yet to read them. */
static bool
readers_need_rows(Oid relid)
{
	Source *source = source_by_relid(relid);

	if (source == NULL)
		return false;
	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		if (reader->needs != NEED_INSERTS || !reader->started)
			return true;
	}
	return false;
}

static void
switch_partition(Purge *purge, Oid partition)
{
	MemoryContext previous = MemoryContextSwitchTo(purge->context);

	if (purge->writer != purge->statement)
		writer_close(purge->writer);
	purge->writer = writer_open_partition(purge->statement, partition, CMD_DELETE);
	purge->member = partition;
	purge->logs_rows = readers_need_rows(purge->relid) || readers_need_rows(partition);
	MemoryContextSwitchTo(previous);
}

static void
purge_row(TupleTableSlot *row, void *arg)
{
	Purge *purge = arg;
	bool is_null;
	ItemPointer tid = (ItemPointer) DatumGetPointer(slot_getattr(row, 1, &is_null));
	Oid member = DatumGetObjectId(slot_getattr(row, 2, &is_null));

	if (member != purge->member)
		switch_partition(purge, member);
	if (purge->eraser != NULL)
		eraser_put(purge->eraser, tid);
	writer_purge(purge->writer, tid, purge->logs_rows);
}

static int64
purge_rows(const Dataset *dataset, Tuplestorestate *tids, TupleDesc desc)
{
	Tally tally = {0};
	Writer *writer = writer_open(dataset->relid, NIL, &tally);
	Purge purge = {.relid = dataset->relid,
				   .statement = writer,
				   .writer = writer,
				   .member = dataset->relid,
				   .context = CurrentMemoryContext,
				   .logs_rows = readers_need_rows(dataset->relid)};

	if (ledger_takes_events(dataset))
		purge.eraser = eraser_begin(dataset);
	(void) sink_drain(tids, desc, (RowSink){purge_row, &purge});
	if (purge.eraser != NULL)
		eraser_end(purge.eraser);
	if (purge.writer != writer)
		writer_close(purge.writer);
	writer_close(writer);
	undo_prune(dataset);
	return tally.deleted;
}

/*
 * Delete the rows that a search has found by ctid and tableoid, and return how many left the table.
 * For totals the search is from picture_search(), and the plan is their flow's; else that is NULL.
 *
 * The caller holds the dataset's lock, acts as its owner, and saves it.
 */
int64
removal_delete(Dataset *dataset, const FlowPlan *totals_plan, Tuplestorestate *tids, TupleDesc desc)
{
	Tally tally = {0};

	if (totals_plan != NULL)
		forget_groups(dataset, totals_plan->flow, totals_plan->totals, tids, desc, &tally);
	else
		tally.deleted = purge_rows(dataset, tids, desc);
	loss_note_rows(dataset, 0, tally.deleted);
	return tally.deleted;
}
