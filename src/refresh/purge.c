/*
 * dlt.purge(): deleting rows of a streaming table without stopping its streams.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "capture/member.h"
#include "catalog/access.h"
#include "catalog/event.h"
#include "catalog/redact.h"
#include "catalog/source.h"
#include "cdc/erase.h"
#include "cdc/ledger.h"
#include "cdc/snapshot_undo.h"
#include "flow/quarantined.h"
#include "pipeline/graph.h"
#include "pipeline/loss.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/locks.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"
#include "write/expressions.h"
#include "write/writer.h"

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

CHECKED_FUNCTION_INFO_V1(dlt_purge);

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
 * The datasets that may have seen a row of this one: itself, all below it, and those of the
 * caller's that are above it or share a source with it.
 */
static List *
list_related(Dataset *dataset)
{
	List *related = lcons(dataset, graph_downstream(list_make1_oid(dataset->relid)));
	List *upstream = list_make1(dataset);
	List *relids = NIL;

	/* This is no graph_with_upstream(), since a cycle must not prevent a purge. */
	for (int i = 0; i < list_length(upstream); i++)
	{
		foreach_ptr(Flow, flow, flow_list(((Dataset *) list_nth(upstream, i))->id))
		{
			foreach_oid(relid, list_difference_oid(graph_flow_inputs(flow), relids))
			{
				Dataset *parent = dataset_by_relid(relid);

				relids = lappend_oid(relids, relid);
				if (parent != NULL)
					upstream = lappend(upstream, parent);
			}
		}
	}
	foreach_ptr(Dataset, other, list_concat(upstream, graph_downstream(relids)))
	{
		if (OidIsValid(other->owner) && relation_is_owned(other->relid))
			related = lappend(related, other);
	}
	return related;
}

Datum
dlt_purge(PG_FUNCTION_ARGS)
{
	Tuplestorestate *tids = tuplestore_begin_heap(false, false, work_mem);
	Dataset *dataset;
	ErrorContextCallback callback = {error_context_stack, locks_explain_error};
	SavedRole saved;
	Query *search;
	int64 count;
	int64 quarantined;

	access_begin("purge");
	dataset = access_open(arg_required_text(fcinfo, 0, "dataset"));
	access_refuse_delivering(dataset, "purge");
	if (dataset->kind == DATASET_VIEW)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot purge materialized view %s", dataset->name),
				errhint("Remove the rows from the tables that it reads."));
	relation_refuse_if_being_written(dataset->relid);
	search = expressions_parse_search(arg_required_text(fcinfo, 1, "condition"), dataset->relid);

	locks_expect_reading(dataset->relid, list_length(member_list(dataset->relid)));
	error_context_stack = &callback;

	/* The condition is the caller's code; the table's triggers are its owner's. */
	PushActiveSnapshot(GetTransactionSnapshot());
	(void) query_run(search, NULL, sink_to_tuplestore(tids));
	quarantined = quarantined_purge(dataset, search);
	role_enter(dataset->owner, role_current_settings(), &saved);
	count = purge_rows(dataset, tids, query_result_desc(search));
	role_leave(&saved);
	PopActiveSnapshot();
	tuplestore_end(tids);
	error_context_stack = callback.previous;

	loss_note_rows(dataset, 0, count);
	redact_records(list_related(dataset));

	/* The condition may name whoever is being erased, so it stays out of the log. */
	dataset_save(dataset);
	event_add(NULL, dataset, "info", "purged", psprintf("rows purged: " INT64_FORMAT, count),
			  psprintf("{\"deleted\": " INT64_FORMAT ", \"quarantined\": " INT64_FORMAT "}", count,
					   quarantined));
	PG_RETURN_INT64(count);
}
