/*
 * Tables as a source.
 *
 * A flow's position in a table is a reader of its change log.  Every flow has this source, since
 * materialized views and feeds take their changes from the same cursors as streams do.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "capture/member.h"
#include "flow/failed_row.h"
#include "flow/replay.h"
#include "flow/run.h"
#include "pipeline/graph.h"
#include "pipeline/pending.h"
#include "pipeline/replaced.h"
#include "source/table/table.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/relation.h"

/* About how much a continuous update takes into one transaction. */
#define BATCH_LOG_BYTES (INT64CONST(16) * 1024 * 1024)

/*
 * A later change event may leave out a value that the one in quarantine gave.  Only a flow that
 * reads the messages themselves can make that one wait.
 */
static void
refuse_quarantine_of_events(const FlowPlan *plan, const Stream *stream)
{
	const MessageStream *messages = messages_of_stream(plan->messages, stream);

	if (stream->quarantines && messages != NULL && messages->call->message.is_debezium)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot use on_error => 'quarantine' on %s, which holds Debezium's change events",
				relation_name(stream->relid)),
			errhint("Put the query on " READ_KAFKA " itself, which sets such messages aside."));
}

static void
plan_flow(FlowPlan *plan, const SourcePlan *source, const Dataset *dataset)
{
	if (source->streams == NIL)
		return;
	plan->demands = stream_demands(source->streams, dataset->owner);
	foreach_ptr(Stream, stream, source->streams)
		refuse_quarantine_of_events(plan, stream);

	/* A flow needs some columns of stored messages even if its query does not read them. */
	foreach_ptr(MessageStream, stream, plan->messages)
	{
		if (OidIsValid(stream->relid))
			plan->demands =
				demand_add(plan->demands, stream->relid, NEED_INSERTS,
						   messages_wanted(stream, plan->flow->kind == FLOW_APPLY_CHANGES));
	}
}

static void
drop_readers(const Flow *flow)
{
	readers_set(flow->dataset_id, flow->id, InvalidOid, NIL);
}

/* The flow's cursors, each of which ends at a swap that stops the flow. */
List *
table_open_cursors(const Dataset *dataset, const FlowPlan *plan)
{
	List *cursors = cursors_open(plan->flow->id, plan->demands);

	foreach_ptr(Cursor, cursor, cursors)
	{
		Snapshot snapshot;

		if (!(cursor->backlog.marks & MARK_REPLACED))
			continue;
		snapshot = snapshot_register_current();
		cursor->is_cut = replaced_cut_backlog(dataset, plan->flow, &cursor->log, cursor->reader,
											  snapshot, &cursor->backlog);
		UnregisterSnapshot(snapshot);
	}
	return cursors;
}

/* Also rewinds, since reading changes the cursors only in memory. */
static void
open_cursors(SourceScan *scan)
{
	FlowRun *run = scan->run;

	run->cursors = table_open_cursors(run->dataset, run->plan);
	if (run->update->is_continuous && scan->plan->streams != NIL && !plan_is_mirror(run->plan))
		run->tally->has_more |= cursors_limit(run->cursors, BATCH_LOG_BYTES);
}

static bool
has_news(const SourceScan *scan)
{
	foreach_ptr(Cursor, cursor, scan->run->cursors)
	{
		if (!cursor->reader->started || cursor->backlog.ids != NIL)
			return true;
	}
	return false;
}

static void
advance(SourceScan *scan, bool has_run)
{
	const FlowRun *run = scan->run;

	foreach_ptr(Cursor, cursor, run->cursors)
	{
		if (cursor->is_cut && !run->update->is_continuous)
			ereport(WARNING, errcode(ERRCODE_WARNING),
					errmsg("dataset %s is incomplete: %s", run->dataset->name,
						   replaced_describe_stop(run->plan->flow, cursor->relid)));
	}
	if (has_run)
		cursors_advance(scan->run->cursors);
	else
		cursors_advance_idle(scan->run->cursors);
}

static char *
locate_row(const SourceScan *scan, int stream, TupleTableSlot *row, char **key)
{
	Oid relid = ((const Stream *) list_nth(scan->plan->streams, stream))->relid;

	*key = failed_row_key_of_table(relid);
	return relation_name(relid);
}

static bool
replay_entry(Replay *replay, const SourcePlan *source, Quarantined *entry)
{
	if (failed_row_key(entry, &table_source) == NULL)
		return false;
	foreach_ptr(Stream, stream, source->streams)
	{
		if (stream->mode != STREAM_CHANGES && failed_row_is_from_table(entry, stream->relid))
			return replay_try_row(replay, &table_source, stream->number, NULL, entry);
	}
	entry->reasons = list_make1("the flow no longer streams the table that the row came from");
	return false;
}

/* The first table whose changes the flow needs and is not being given, or InvalidOid. */
static Oid
find_uncaptured(const FlowPlan *plan)
{
	foreach_ptr(Demand, demand, plan->demands)
	{
		const Source *source = source_by_relid(demand->relid);

		if (source == NULL || !readers_are_set(plan->flow->id, list_make1(demand)))
			return demand->relid;
		foreach_oid(member, member_list(source->relid))
		{
			if (!member_has_triggers(source->id, source->relid, member))
				return demand->relid;
		}
	}
	return InvalidOid;
}

static void
find_pending(Pending *pending, const Dataset *dataset, const FlowPlan *plan,
			 const SourcePlan *source, SourceMemos *memos)
{
	Oid uncaptured = find_uncaptured(plan);

	if (!OidIsValid(uncaptured))
	{
		foreach_ptr(Cursor, cursor, table_open_cursors(dataset, plan))
		{
			pending_add_backlog(pending, cursor->reader, &cursor->backlog);
			if (cursor->is_cut)
				pending->obstacle = replaced_describe_stop(plan->flow, cursor->relid);
		}
		return;
	}

	/* A view can be rebuilt, but what a stream has missed is gone. */
	pending_note_build(pending);
	if (dataset_is_streaming(dataset) && dataset->last_refresh != 0)
		pending->obstacle =
			psprintf("the changes of %s are not being captured", relation_name(uncaptured));
}

static void
explain(StringInfo out, const SourcePlan *source, const Flow *flow)
{
	const char *const modes[] = {[STREAM_INSERTS] = "new rows",
								 [STREAM_SKIP_CHANGES] = "new rows, skipping changes,",
								 [STREAM_CHANGES] = "all changes"};

	foreach_ptr(Stream, stream, source->streams)
		appendStringInfo(out, "\n  reads %s of %s%s", modes[stream->mode],
						 relation_name(stream->relid),
						 stream->quarantines ? ", and quarantines those that fail" : "");
}

static List *
list_inputs(const Flow *flow)
{
	List *inputs = NIL;

	foreach_oid(relid, graph_flow_inputs(flow))
	{
		const Source *source = source_by_relid(relid);
		const Reader *reader = source ? reader_get(flow->id, source->id) : NULL;
		SourceInput *input = palloc(sizeof(SourceInput));
		char *name = relation_name(relid);

		if (reader != NULL && (reader->needs & NEED_CHANGES))
			*input = (SourceInput){name, .is_stream = true, .kind = "changes",
								   .spelling = psprintf("CHANGES(%s)", name)};
		else if (reader != NULL && (reader->needs & NEED_INSERTS))
			*input = (SourceInput){name, .is_stream = true, .kind = "stream",
								   .spelling = psprintf("STREAM(%s)", name)};
		else
			*input = (SourceInput){name, .kind = "table", .spelling = name, .is_plain = true};
		inputs = lappend(inputs, input);
	}
	return inputs;
}

const SourceRoutine table_source = {
	.name = FAILED_ROW_OF_TABLE,
	.plan = plan_flow,
	.drop = drop_readers,
	.begin = open_cursors,
	.has_news = has_news,
	.read = table_source_read,
	.rewind = open_cursors,
	.advance = advance,
	.reread = table_source_reread,
	.forget = readers_restart,
	.locate_row = locate_row,
	.replay = replay_entry,
	.find_loss = table_source_find_loss,
	.find_pending = find_pending,
	.explain = explain,
	.list_inputs = list_inputs,
};
