/*
 * Running the flows of a streaming table or a materialized view.
 *
 * Each flow reads what is new since its position, writes it, and stores its new position, all in
 * the caller's transaction.  Flows run one after another, unless their rows have to reach the table
 * as one batch.  Those then form a group, whose sources all begin before any is read.
 */
#include "postgres.h"

#include "capture/member.h"
#include "cdc/new_values.h"
#include "cdc/snapshot.h"
#include "flow/isolate.h"
#include "flow/mirroring.h"
#include "flow/table_writer.h"
#include "ivm/view.h"
#include "pipeline/gain.h"
#include "pipeline/graph.h"
#include "pipeline/once.h"
#include "pipeline/sharing.h"
#include "source/deletes.h"
#include "util/clock_text.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

#define CLOCK_TEXT_REASON "it reads text such as 'now' or 'today' as a date or time"

/* The writing of a group's new rows. */
typedef struct GroupWrite
{
	const FlowRun *run; /* whose turn it is */
	Applier *applier;	/* the last to have added to the batch, or NULL */
} GroupWrite;

static void
act_for_run(const FlowRun *run, void (*work)(void *), void *arg)
{
	sources_act_for_flow(run->dataset, run->plan->flow, run->scans, work, arg);
}

static void
run_once(void *arg)
{
	const FlowRun *run = arg;
	const FlowPlan *plan = run->plan;
	TableWriter *writer =
		table_writer_begin(run->dataset, run->flows, plan->flow->name, CHECK_ADD, run->tally);
	Flow done = *plan->flow;
	RowSink sink;
	Query *query = table_writer_prepare_query(writer, plan->query, &sink);

	once_run(plan, query, sink);
	done.done = true;
	flow_save(&done);
	plan_invalidate(run->dataset);
	table_writer_end(writer);
	run->tally->method = streaming_method(run->dataset);
}

static void
refresh_view(void *arg)
{
	const FlowRun *run = arg;

	view_refresh(run->dataset, run->plan->flow, run->plan->view, run->cursors, run->is_full,
				 run->tally);
}

/* The rows are right for this moment only, so the next refresh has to compute them again. */
static void
expire_view(Dataset *dataset)
{
	if (dataset->policy == POLICY_STRICT)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot refresh %s incrementally: " CLOCK_TEXT_REASON, dataset->name),
				errdetail("Its refresh policy is \"incremental strict\"."),
				errhint("Correct the text in its source, or choose another policy."));
	view_forget_state(dataset, CLOCK_TEXT_REASON);
}

static void
run_view(void *arg)
{
	FlowRun *run = arg;
	List *auxiliary_views = run->dataset->extracts;

	/* A view that is always recomputed cannot go stale by the clock. */
	if (run->plan->view->root->is_always)
		refresh_view(run);
	else if (clock_text_watch(refresh_view, run))
		expire_view(run->dataset);
	if (!equal(auxiliary_views, run->dataset->extracts))
		plan_invalidate(run->dataset);
}

static void
run_snapshot(void *arg)
{
	const FlowRun *run = arg;
	const FlowPlan *plan = run->plan;

	/* A table that was truncated since our snapshot looks empty, which would delete every key. */
	foreach_oid(input, graph_flow_inputs(plan->flow))
	{
		foreach_oid(member, member_list(input))
		{
			if (relation_is_newer_than_snapshot(member))
				ereport(
					ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg(
						"could not read %s, which has been truncated or rewritten since this transaction began",
						relation_name(member)),
					errhint("Run the transaction again."));
		}
	}
	if (plan->flow->unfilled != NIL)
	{
		NewValues *values = new_values_begin(run->dataset, plan->flow,
											 query_result_desc(plan->query), false, run->tally);

		(void) query_run(plan->query, NULL, (RowSink){new_values_put, values});
		new_values_end(values);
	}
	snapshot_apply(run->update, run->dataset, plan->flow, plan->query, run->is_full, run->tally);
}

static void
write_streams(void *arg)
{
	GroupWrite *group = arg;
	const FlowRun *run = group->run;
	TableWriter *writer =
		table_writer_begin(run->dataset, run->flows, run->plan->flow->name, CHECK_ADD, run->tally);

	if (group->applier != NULL)
		applier_continue(writer->applier, group->applier);
	deletes_check_backlog(run->plan->query, run->cursors, run->dataset);
	table_writer_read_streams(writer, run->scans);

	/* The events stay in the applier until the group's last flow has added its own. */
	group->applier = writer->applier;
	if (group->applier != NULL)
		checker_end(writer->checker);
	else
		table_writer_end(writer);
}

static void
apply_batch(void *applier)
{
	applier_end(applier);
}

/* Write the new rows of a group of flows that read streams. */
static void
write_group(void *runs)
{
	const FlowRun *first = linitial(runs);
	GroupWrite group = {0};

	if (plan_is_mirror(first->plan))
	{
		act_for_run(first, mirroring_run, runs);
		return;
	}
	foreach_ptr(FlowRun, run, runs)
	{
		group.run = run;
		if (run->has_work)
			act_for_run(run, write_streams, &group);
	}
	if (group.applier != NULL)
		act_for_run(first, apply_batch, group.applier);
}

static bool
has_work(const FlowRun *run)
{
	const FlowPlan *plan = run->plan;

	if (run->is_full || plan->flow->kind == FLOW_SNAPSHOT || plan->flow->unfilled != NIL)
		return true;
	if (plan->view != NULL)
		return !view_is_current(run->dataset, plan->view, run->cursors);
	if (plan->flow->kind == FLOW_ONCE)
		return !plan->flow->done;
	foreach_ptr(SourceScan, scan, run->scans)
	{
		const SourceRoutine *routine = scan->plan->routine;

		if (routine->has_news != NULL && routine->has_news(scan))
			return true;
	}
	return plan_must_reread(plan);
}

static FlowRun *
begin_flow(const FlowRun *model, const FlowPlan *plan, SourceMemos *shared)
{
	FlowRun *run = palloc(sizeof(FlowRun));

	*run = *model;
	run->plan = plan;
	foreach_ptr(SourcePlan, source, plan->sources)
	{
		SourceScan *scan = palloc(sizeof(SourceScan));

		*scan = (SourceScan){source, run, *sources_memo(shared, source->routine)};
		if (source->routine->begin != NULL)
			source->routine->begin(scan);
		run->scans = lappend(run->scans, scan);
	}
	run->has_work = has_work(run);
	return run;
}

static void
read_alone(void *scan)
{
	((SourceScan *) scan)->plan->routine->read_alone(scan);
}

/* Record that the old rows have been given their new values; see cdc/new_values.c. */
static void
note_filled(const FlowRun *run)
{
	Flow *stored = flow_by_name(run->dataset->id, run->plan->flow->name);

	stored->unfilled = NIL;
	flow_save(stored);
	plan_invalidate(run->dataset);
}

/* Run the sources that write their batches themselves, and then store the others' positions. */
static void
end_flow(const FlowRun *run)
{
	foreach_ptr(SourceScan, scan, run->scans)
	{
		if (scan->plan->routine->read_alone != NULL)
			act_for_run(run, read_alone, scan);
	}
	foreach_ptr(SourceScan, scan, run->scans)
	{
		if (scan->plan->routine->advance != NULL)
			scan->plan->routine->advance(scan, run->has_work);
	}
	if (run->plan->flow->unfilled != NIL)
		note_filled(run);
	gains_leave_out(run->update, run->dataset, run->plan->flow, run->plan->gained);
}

static void
write_rows(List *runs)
{
	FlowRun *first = linitial(runs);

	switch (first->plan->flow->kind)
	{
		case FLOW_VIEW:
			act_for_run(first, run_view, first);
			break;
		case FLOW_SNAPSHOT:
			act_for_run(first, run_snapshot, first);
			break;
		case FLOW_ONCE:
			act_for_run(first, run_once, first);
			break;
		case FLOW_APPEND:
		case FLOW_APPLY_CHANGES:
			isolate_run(runs, write_group);
			first->tally->method = streaming_method(first->dataset);
			break;
		case FLOW_ROUTE:
		case FLOW_STORES:
		case FLOW_PUBLISH:
			elog(ERROR, "flow \"%s\" writes no table", first->plan->flow->name);
	}
}

static void
run_group(const FlowRun *model, List *plans, SourceMemos *shared)
{
	List *runs = NIL;
	bool any_has_work = false;

	foreach_ptr(FlowPlan, plan, plans)
		runs = lappend(runs, begin_flow(model, plan, shared));
	foreach_ptr(FlowRun, run, runs)
		any_has_work |= run->has_work;

	/* A mirror may look for a key in the tables of all its flows. */
	foreach_ptr(FlowRun, run, runs)
		run->has_work |= any_has_work && plan_is_mirror(run->plan);
	if (any_has_work)
		write_rows(runs);
	foreach_ptr(FlowRun, run, runs)
		end_flow(run);
}

/*
 * Are the events of all of a target's flows applied as one batch?  Then a key that one flow deletes
 * and another brings back is updated, and a unique value can pass between rows of different flows.
 * Flows of messages, and of CHANGES beside other streams, have to see the outcome of their own
 * events.
 */
static bool
form_one_group(const Dataset *dataset, List *flows)
{
	if (dataset->kind != DATASET_KEYED || list_length(flows) < 2)
		return false;
	if (sharing_reads_only_changes(flows))
		return true;
	foreach_ptr(FlowPlan, plan, flows)
	{
		if (plan->flow->kind != FLOW_APPLY_CHANGES || plan->messages != NIL ||
			streams_have_changes(plan->streams))
			return false;
	}
	return true;
}

/*
 * Run all of a dataset's flows.  The model has the members of FlowRun that they share.  The caller
 * holds the locks and has pushed the refresh's snapshot.
 */
void
flows_run(const FlowRun *model, SourceMemos *shared)
{
	List *flows = model->flows;

	/* Seeds go first, since a live flow's message may leave out a value that they give. */
	if (model->dataset->kind == DATASET_KEYED)
	{
		flows = sharing_live_flows(model->flows);
		foreach_ptr(FlowPlan, seed, list_difference_ptr(model->flows, flows))
			run_group(model, list_make1(seed), shared);
	}
	if (form_one_group(model->dataset, flows))
	{
		run_group(model, flows, shared);
		return;
	}
	foreach_ptr(FlowPlan, plan, flows)
		run_group(model, list_make1(plan), shared);
}
