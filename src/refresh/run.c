/*
 * Refreshing one dataset.
 *
 * Each flow reads what is new since its position, writes it, and stores its new position, all in
 * the caller's transaction.  The caller holds the locks and has pushed the refresh's snapshot.
 */
#include "postgres.h"

#include "utils/json.h"
#include "utils/timestamp.h"

#include "capture/member.h"
#include "catalog/expectation.h"
#include "catalog/provenance.h"
#include "cdc/ledger.h"
#include "cdc/snapshot.h"
#include "ivm/view.h"
#include "pipeline/graph.h"
#include "pipeline/loss.h"
#include "pipeline/once.h"
#include "pipeline/plan.h"
#include "refresh/deliver.h"
#include "refresh/ingest.h"
#include "refresh/mirroring.h"
#include "refresh/retract.h"
#include "refresh/run.h"
#include "refresh/table_writer.h"
#include "source/deletes.h"
#include "source/read.h"
#include "util/clock_text.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/role.h"

/* About how much a continuous update takes into one transaction. */
#define BATCH_LOG_BYTES (INT64CONST(16) * 1024 * 1024)
#define BATCH_FILE_BYTES (INT64CONST(64) * 1024 * 1024)

#define CLOCK_TEXT_REASON "it reads text such as 'now' or 'today' as a date or time"

/* One flow's part in a refresh. */
typedef struct FlowRun
{
	const Update *update;
	Dataset *dataset;
	List *flows; /* all of the dataset's */
	const FlowPlan *plan;
	bool is_full;
	Tally *tally;
	List *cursors;
	NewFiles *new_files; /* NULL if it streams no files */
	Applier **batch;	 /* if the flows share one, the last applier to have added to it */
} FlowRun;

static void
run_streaming_flow(const FlowRun *run)
{
	const FlowPlan *plan = run->plan;
	TableWriter *table_writer =
		table_writer_begin(run->dataset, run->flows, plan->flow->name, CHECK_ADD, run->tally);

	if (run->batch != NULL && *run->batch != NULL)
		applier_continue(table_writer->applier, *run->batch);
	if (plan->flow->kind == FLOW_ONCE)
	{
		Flow done = *plan->flow;
		RowSink sink;
		Query *query = table_writer_prepare_query(table_writer, plan->query, &sink);

		once_run(plan, query, sink);
		done.done = true;
		flow_save(&done);
		plan_invalidate(run->dataset);
	}
	else
	{
		if (run->update->is_continuous)
			run->tally->has_more |= cursors_limit(run->cursors, BATCH_LOG_BYTES);
		deletes_check_backlog(plan->query, run->cursors, run->dataset);
		table_writer_read_streams(table_writer, run->cursors, run->new_files);
	}
	if (run->batch != NULL)
	{
		*run->batch = table_writer->applier;
		checker_end(table_writer->checker);
	}
	else
		table_writer_end(table_writer);
	run->tally->method = run->dataset->kind == DATASET_KEYED ? "apply_changes" : "append";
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
run_view_flow(const FlowRun *run)
{
	List *extracts = run->dataset->extracts;
	FlowRun copy = *run;

	if (run->plan->view->root->is_always)
		refresh_view(&copy);
	else if (clock_text_watch(refresh_view, &copy))
		expire_view(run->dataset);
	if (!equal(extracts, run->dataset->extracts))
		plan_invalidate(run->dataset);
}

/* A snapshot that only looks empty would delete every key. */
static void
run_snapshot_flow(const FlowRun *run)
{
	const FlowPlan *plan = run->plan;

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
	snapshot_apply(run->update, run->dataset, plan->flow, plan->query, run->is_full, run->tally);
}

static void
start_over(const Dataset *dataset, List *flows, Tally *tally)
{
	SavedRole saved;

	role_enter(dataset->owner, ((FlowPlan *) linitial(flows))->flow->settings, &saved);
	table_delete_all(dataset->relid, true, tally);
	provenance_forget_rows(dataset->id);

	/* A snapshot is first compared with the last version, and then forgets that itself. */
	if (ledger_takes_events(dataset))
		ledger_empty(dataset);
	expectations_restart(dataset);
	foreach_ptr(FlowPlan, plan, flows)
	{
		readers_restart(plan->flow->id);
		file_forget_all(plan->flow->id);
	}
	role_leave(&saved);
}

static bool
has_work(const FlowRun *run)
{
	const FlowPlan *plan = run->plan;

	if (plan->view != NULL)
		return !view_is_current(run->dataset, plan->view, run->cursors);
	if (plan->flow->kind == FLOW_ONCE)
		return !plan->flow->done;
	return plan->flow->kind == FLOW_SNAPSHOT || plan_must_reread(plan) ||
		   streams_have_news(run->cursors) ||
		   (run->new_files != NULL && new_files_have_news(run->new_files));
}

static void
run_flow(const FlowRun *run)
{
	const FlowPlan *plan = run->plan;
	SavedRole saved;

	if (!run->is_full && !has_work(run))
	{
		cursors_rest(run->cursors);
		return;
	}
	role_enter(run->dataset->owner, plan->flow->settings, &saved);
	if (plan->view != NULL)
		run_view_flow(run);
	else if (plan->flow->kind == FLOW_SNAPSHOT)
		run_snapshot_flow(run);
	else if (mirroring_is_for(plan))
	{
		MirrorInput input = {plan, run->cursors, run->new_files};

		mirroring_run(run->dataset, run->flows, list_make1(&input), run->tally);
	}
	else
		run_streaming_flow(run);
	role_leave(&saved);
	cursors_advance(run->cursors);
}

/* For flows of which mirroring_joins_flows() holds. */
static void
run_joined_mirrors(const Dataset *dataset, List *flows, bool is_full, Tally *tally)
{
	bool has_news = is_full;
	List *inputs = NIL;
	SavedRole saved;

	foreach_ptr(FlowPlan, plan, flows)
	{
		MirrorInput *input = palloc(sizeof(MirrorInput));

		*input = (MirrorInput){plan, cursors_open(plan->flow->id, plan->demands)};
		has_news |= streams_have_news(input->cursors);
		inputs = lappend(inputs, input);
	}
	if (has_news)
	{
		role_enter(dataset->owner, ((FlowPlan *) linitial(flows))->flow->settings, &saved);
		mirroring_run(dataset, flows, inputs, tally);
		role_leave(&saved);
	}
	foreach_ptr(MirrorInput, input, inputs)
	{
		if (has_news)
			cursors_advance(input->cursors);
		else
			cursors_rest(input->cursors);
	}
}

static void
run_flow_with_files(FlowRun *run)
{
	FileReport *report = report_create(run->update, run->dataset, run->plan->flow);
	int64 rejected;

	report->drops_rescued = table_writer_drops_rescued(run->plan);
	if (run->plan->file_streams != NIL)
		run->new_files =
			new_files_find(report, run->plan->file_streams, retract_cut_row,
						   &(Retraction){run->dataset, run->flows, run->plan, run->tally});
	if (run->new_files != NULL && run->update->is_continuous)
		run->new_files->most_bytes = BATCH_FILE_BYTES;
	PG_TRY();
	{
		current_file_report = report;
		run_flow(run);
	}
	PG_FINALLY();
	{
		current_file_report = NULL;
	}
	PG_END_TRY();
	if (run->new_files != NULL)
	{
		run->tally->has_more |= run->new_files->has_more;
		new_files_free(run->new_files);
	}
	rejected = report_finish(report);
	run->tally->rows_in += rejected;
	run->tally->dropped += rejected;
}

static char *
event_details(const Dataset *dataset, const Tally *tally, List *counts_before, TimestampTz start)
{
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfo(&json,
					 "{\"method\": \"%s\", \"rows_in\": " INT64_FORMAT
					 ", \"inserted\": " INT64_FORMAT ", \"updated\": " INT64_FORMAT
					 ", \"deleted\": " INT64_FORMAT ", \"dropped\": " INT64_FORMAT,
					 tally->method, tally->rows_in, tally->inserted, tally->updated, tally->deleted,
					 tally->dropped);
	appendStringInfo(&json, ", \"duration_ms\": %.3f",
					 (double) Max(GetCurrentTimestamp() - start, 0) / 1000);
	if (dataset->kind == DATASET_KEYED)
		appendStringInfo(&json, ", \"late\": " INT64_FORMAT ", \"tied\": " INT64_FORMAT,
						 tally->late, tally->tied);
	appendStringInfoString(&json, ", \"expectations\": [");
	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
	{
		int i = foreach_current_index(expectation);
		const Expectation *before = counts_before ? list_nth(counts_before, i) : &(Expectation){0};

		appendStringInfo(
			&json, "%s{\"passed\": " INT64_FORMAT ", \"failed\": " INT64_FORMAT ", \"name\": ",
			i > 0 ? ", " : "", expectation->passed - before->passed,
			expectation->failed - before->failed);
		escape_json(&json, expectation->name);
		appendStringInfoChar(&json, '}');
	}
	appendStringInfoString(&json, "]}");
	return json.data;
}

/*
 * Are the events of a target's flows applied as one batch?  Then a key that one flow deletes and
 * another brings back is updated, and a unique value can pass between rows of different flows.
 * Flows from Kafka and from CHANGES have to see the outcome of their own events.
 */
static bool
flows_share_batch(const Dataset *dataset, List *flows)
{
	if (dataset->kind != DATASET_KEYED || list_length(flows) < 2)
		return false;
	foreach_ptr(FlowPlan, plan, flows)
	{
		if (plan->messages != NIL)
			return false;
		foreach_ptr(Stream, stream, plan->streams)
		{
			if (stream->mode == STREAM_CHANGES)
				return false;
		}
	}
	return true;
}

static void
apply_shared_batch(const Dataset *dataset, List *flows, Applier *batch)
{
	SavedRole saved;

	role_enter(dataset->owner, ((FlowPlan *) linitial(flows))->flow->settings, &saved);
	applier_end(batch);
	role_leave(&saved);
}

/* Returns the dataset's expectations as they were before any flow added to their counts. */
static List *
run_each_flow(const Update *update, Dataset *dataset, List *flows, bool is_full,
			  const FetchSet *fetch_set, Tally *tally)
{
	List *counts_before = NIL;
	Applier *batch = NULL;

	foreach_ptr(FlowPlan, plan, flows)
	{
		FlowRun run = {update,
					   dataset,
					   flows,
					   plan,
					   is_full,
					   tally,
					   cursors_open(plan->flow->id, plan->demands)};

		if (flows_share_batch(dataset, flows))
			run.batch = &batch;
		if (tally->method == NULL && plan->view == NULL && plan->flow->kind != FLOW_SNAPSHOT)
			counts_before = expectation_list(dataset->id);
		if (plan->files != NIL)
			run_flow_with_files(&run);
		else
			run_flow(&run);
		if (plan->kafka_streams != NIL)
			ingest_run(update, dataset, flows, plan, fetch_set, tally);
	}
	if (batch != NULL)
		apply_shared_batch(dataset, flows, batch);
	return counts_before;
}

/* The refresh goes on, since other flows may work, and rows may wait in a replaced table. */
static void
warn_of_trouble(const Dataset *dataset, List *flows)
{
	const char *trouble = dataset->lost;

	foreach_ptr(FlowPlan, plan, flows)
	{
		if (trouble == NULL)
			trouble = plan->trouble;
	}
	if (trouble != NULL)
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("dataset %s is incomplete: %s", dataset->name, trouble));
}

/* A dump can leave out the rows of any table. */
static void
check_for_missing_rows(Dataset *dataset, List *flows)
{
	const char *why;

	if (dataset->kind != DATASET_VIEW && loss_is_emptied_unseen(dataset))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the rows of %s are missing", dataset->name),
				errdetail("It was probably restored from a dump that left its data out."),
				errhint("To load it again from its sources, refresh with full_refresh => true."));
	if (dataset->kind == DATASET_VIEW && (why = loss_why_rebuild(dataset, flows)) != NULL)
	{
		view_forget_state(dataset, why);
		dataset->filled_oid = loss_has_rows(dataset) ? dataset->relid : InvalidOid;
	}
}

/* Call for every dataset before any is run. */
void
run_announce(FetchSet *fetch_set, const Dataset *dataset, List *flows, bool full_refresh)
{
	foreach_ptr(FlowPlan, plan, flows)
		fetch_set_add(fetch_set, dataset, plan->flow, plan->kafka_streams, full_refresh);
}

/* full_refresh empties a streaming table first; the caller has seen that this is allowed. */
void
run_dataset(const Update *update, Dataset *dataset, List *flows, bool full_refresh,
			const FetchSet *fetch_set, Tally *tally)
{
	bool starts_over = full_refresh && dataset_is_streaming(dataset);
	TimestampTz start = GetCurrentTimestamp();
	List *counts_before = NIL;

	if (!update->is_continuous)
		warn_of_trouble(dataset, flows);
	if (!starts_over)
		check_for_missing_rows(dataset, flows);
	if (starts_over)
		start_over(dataset, flows, tally);
	if (dataset_delivers(dataset))
		deliver_dataset(update, dataset, flows, full_refresh, tally);
	else if (mirroring_joins_flows(flows))
	{
		counts_before = expectation_list(dataset->id);
		run_joined_mirrors(dataset, flows, full_refresh, tally);
	}
	else
		counts_before = run_each_flow(update, dataset, flows, full_refresh, fetch_set, tally);
	if (starts_over)
	{
		tally->method = "full";
		tally->reason = "full_refresh was asked for";
	}

	if (starts_over)
		dataset->filled_oid = InvalidOid;
	loss_note_rows(dataset, tally->inserted, tally->deleted);
	if (full_refresh)
		dataset->last_full_id = update->id;
	if (tally->method != NULL)
		event_add(update, dataset, "info", "refreshed",
				  tally->reason ? psprintf("%s: %s", tally->method, tally->reason) : tally->method,
				  event_details(dataset, tally, counts_before, start));
	else
		tally->method = "none";

	/* An idle continuous update writes nothing. */
	if (!update->is_continuous || strcmp(tally->method, "none") != 0 || dataset->last_refresh == 0)
		run_note_success(dataset, tally);
}

void
run_note_success(Dataset *dataset, const Tally *tally)
{
	dataset->last_refresh = GetCurrentTimestamp();
	dataset->last_method = pstrdup(tally->method);
	dataset_save(dataset);
}
