/*
 * What waits for one dataset's next refresh.
 *
 * The flows are planned as a refresh would plan them, so whatever would make it rebuild, recompute
 * or refuse shows here too, and no list of such causes has to be kept in step.
 *
 * Monitoring must hold nobody up.  The work is done in a subtransaction that waits for no lock and
 * is always rolled back, which releases the locks that it did get.  It writes nothing, so it also
 * works on a standby.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/sinval.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"

#include "capture/hypertable.h"
#include "catalog/quarantine.h"
#include "cdc/waiting.h"
#include "demux/functions.h"
#include "demux/status.h"
#include "ivm/view.h"
#include "pipeline/graph.h"
#include "pipeline/loss.h"
#include "pipeline/pending.h"
#include "pipeline/plan.h"
#include "source/message/stream.h"
#include "totals/totals.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/role.h"

typedef void (*PendingFinder)(Pending *pending, const Dataset *dataset, SourceMemos *memos);

/* Note that some work has waited since this time, which may be 0 for unknown. */
void
pending_note_time(Pending *pending, TimestampTz at)
{
	if (at != 0 && (pending->oldest == 0 || at < pending->oldest))
		pending->oldest = at;
}

/* Note that the next refresh will read whole tables. */
void
pending_note_build(Pending *pending)
{
	pending->has_work = pending->is_uncounted = true;
}

void
pending_add_backlog(Pending *pending, const Reader *reader, const Backlog *backlog)
{
	if (!reader->started || hypertable_has_lost_chunks(reader->source_id))
		pending_note_build(pending);
	if (backlog->ids == NIL)
		return;
	pending->has_work = true;
	pending->rows += backlog_rows(backlog);
	pending_note_time(pending, backlog->oldest);
}

/* Add what a sink has yet to publish.  An entry has no time, but it cannot be older than the sink's
 * last refresh. */
static void
add_unpublished(Pending *pending, const Dataset *dataset)
{
	const Dataset *feed = feed_of_sink(dataset);
	SinkStatus status = sink_status(dataset, feed);

	pending->rows += status.entries;
	pending->has_work |= status.has_work;
	if (status.entries > 0)
		pending_note_time(pending, dataset->last_refresh);
	if (status.failure != NULL)
		pending->obstacle = status.failure;
}

/* For a materialized view, a route, or a feed's list of stores. */
static void
add_view(Pending *pending, const ViewPlan *plan, const char *built_signature)
{
	if (!view_plan_fits(plan, built_signature))
		pending_note_build(pending);
	if (view_changes_by_itself(plan))
	{
		pending->is_uncertain = true;
		pending->is_uncounted |= plan->demands == NIL;
	}
}

static void
add_flow(Pending *pending, const Dataset *dataset, const FlowPlan *plan, SourceMemos *memos)
{
	switch (plan->flow->kind)
	{
		case FLOW_ONCE:
			if (!plan->flow->done)
				pending_note_build(pending);
			break;
		case FLOW_SNAPSHOT:
			pending->is_uncertain = pending->is_uncounted = true;
			break;
		case FLOW_PUBLISH:
			add_unpublished(pending, dataset);
			break;
		case FLOW_VIEW:
			add_view(pending, plan->view, dataset->signature);
			if (dataset->rebuild_reason != NULL)
				pending_note_build(pending);
			break;
		case FLOW_ROUTE:
		case FLOW_STORES:
			add_view(pending, plan->watch, plan->flow->signature);
			break;
		case FLOW_APPEND:
		case FLOW_APPLY_CHANGES:
			if (plan_must_reread(plan) ||
				(plan->totals != NULL && !totals_are_shown(dataset, plan->totals)))
				pending_note_build(pending);
			break;
	}
	if (plan->trouble != NULL)
		pending->obstacle = plan->trouble;
	foreach_ptr(SourcePlan, source, plan->sources)
	{
		if (source->routine->find_pending != NULL)
			source->routine->find_pending(pending, dataset, plan, source, memos);
	}
}

/* Stay out of the lock queues of users' tables.  lock_timeout covers whatever else is locked. */
static void
lock_inputs_or_fail(const Dataset *dataset)
{
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		foreach_oid(input, graph_flow_inputs(flow))
		{
			if (!ConditionalLockRelationOid(input, AccessShareLock))
				ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
						errmsg("could not obtain lock on %s", relation_name(input)));
		}
	}
}

/* Note a change that has waited in quarantine since this time, which is 0 if there is none. */
static void
note_quarantined(Pending *pending, TimestampTz since)
{
	pending->has_work |= since != 0;
	pending_note_time(pending, since);
}

/* A replica lacks the changes of the messages that it, or a table on their way, has set aside. */
static void
add_quarantined(Pending *pending, const Dataset *dataset, List *flows)
{
	List *ids = NIL;
	TimestampTz moving_since = 0;

	if (pending->obstacle == NULL)
		pending->obstacle = waiting_describe(dataset, &moving_since);
	note_quarantined(pending, moving_since);
	foreach_ptr(FlowPlan, plan, flows)
	{
		foreach_ptr(MessageStream, stream, plan->messages)
			ids =
				list_concat_unique_int(list_append_unique_int(ids, dataset->id), stream->table_ids);
	}
	foreach_int(id, ids)
		note_quarantined(pending, quarantine_oldest_record(id));
}

static void
find_by_plans(Pending *pending, const Dataset *dataset, SourceMemos *memos)
{
	List *flows;

	plan_refuse_stalled(dataset);
	lock_inputs_or_fail(dataset);
	flows = plan_build(dataset);
	if (dataset->kind == DATASET_VIEW && loss_why_rebuild(dataset, flows) != NULL)
		pending_note_build(pending);
	if (dataset->kind != DATASET_VIEW && loss_is_emptied_unseen(dataset))
		pending->obstacle = "its rows are missing, as after a restore that left them out";
	if (dataset->kind == DATASET_KEYED)
		add_quarantined(pending, dataset, flows);
	foreach_ptr(FlowPlan, plan, flows)
		add_flow(pending, dataset, plan, memos);
}

/* Without a plan the logs can still show that changes wait, but not that none do. */
static void
find_by_logs(Pending *pending, const Dataset *dataset, SourceMemos *memos)
{
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		foreach_ptr(Reader, reader, reader_list_of_flow(flow->id))
		{
			Backlog backlog;
			Log log;

			if (!log_find(reader->source_id, &log))
				continue;
			backlog_read(&log, reader, GetActiveSnapshot(), &backlog);
			pending_add_backlog(pending, reader, &backlog);
		}
	}
	pending->is_uncounted |= pending->rows == 0;
}

/* Is the error about this session or the server, and so nothing to blame on the dataset? */
static bool
concerns_caller(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_TRANSACTION_ROLLBACK ||
		   category == ERRCODE_INSUFFICIENT_RESOURCES;
}

/* Run a finder as the dataset's owner, in a subtransaction.  Returns its error, or NULL. */
static ErrorData *
try_finder(PendingFinder finder, Pending *pending, const Dataset *dataset, SourceMemos *memos)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	*pending = (Pending){0};
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		SavedRole saved;

		role_enter(dataset->owner, NIL, &saved);
		guc_override("lock_timeout", "1");

		/* The caller may have no right to hear what the owner's functions say. */
		guc_override("client_min_messages", "error");
		PushActiveSnapshot(GetLatestSnapshot());
		finder(pending, dataset, memos);
		PopActiveSnapshot();

		/* A timeout that came just as its lock was granted must not escape the subtransaction. */
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	if (error != NULL && concerns_caller(error))
		ReThrowError(error);
	return error;
}

/*
 * Find what waits.  The caller has flushed its own changes to the logs, and needs no right or lock.
 * This leaves much garbage in the current memory context.
 */
Pending
pending_find(const Dataset *dataset, SourceMemos *memos)
{
	uint64 invalidations = SharedInvalidMessageCounter;
	Pending pending;
	ErrorData *error = try_finder(find_by_plans, &pending, dataset, memos);

	/* Nothing keeps the definition still, so DDL may have committed between two of our reads. */
	if (error != NULL)
	{
		const Dataset *latest;

		AcceptInvalidationMessages();
		latest = dataset_by_id(dataset->id);
		if (latest == NULL || !OidIsValid(latest->owner))
			return (Pending){.is_uncertain = true, .is_uncounted = true};
		if (invalidations != SharedInvalidMessageCounter)
			error = try_finder(find_by_plans, &pending, latest, memos);
	}
	if (error == NULL)
		return pending;

	if (try_finder(find_by_logs, &pending, dataset, memos) != NULL)
		pending.is_uncounted = true;
	pending.is_uncertain = true;
	if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		pending.obstacle = error->message;
	return pending;
}
