/*
 * Refreshing one dataset: what comes before and after its flows.
 */
#include "postgres.h"

#include "utils/json.h"
#include "utils/timestamp.h"

#include "catalog/event.h"
#include "catalog/expectation.h"
#include "catalog/failure.h"
#include "catalog/provenance.h"
#include "cdc/ledger.h"
#include "flow/dataset.h"
#include "flow/deliver.h"
#include "flow/run.h"
#include "flow/totals.h"
#include "ivm/view.h"
#include "pipeline/loss.h"
#include "totals/tables.h"
#include "util/compat.h"
#include "util/role.h"
#include "write/checker.h"

/* The method as users see it. */
const char *
method_name(Method method)
{
	static const char *const names[] = {[METHOD_NONE] = "none",
										[METHOD_SKIPPED] = "skipped",
										[METHOD_APPEND] = "append",
										[METHOD_APPLY_CHANGES] = "apply_changes",
										[METHOD_INCREMENTAL] = "incremental",
										[METHOD_PARTIAL] = "partial",
										[METHOD_FULL] = "full"};

	return names[method];
}

/* Empty a streaming table, and forget all that it has read. */
static void
start_over(Dataset *dataset, List *flows, Tally *tally)
{
	SavedRole saved;

	role_enter(dataset->owner, ((FlowPlan *) linitial(flows))->flow->settings, &saved);
	table_delete_all(dataset->relid, true, tally);
	provenance_forget_rows(dataset->id);

	/* A snapshot is first compared with the last version, and then forgets that itself. */
	if (ledger_takes_events(dataset))
		ledger_empty(dataset);
	tables_empty(dataset);
	expectations_restart(dataset);
	foreach_ptr(FlowPlan, plan, flows)
	{
		foreach_ptr(SourceRoutine, source, sources_all())
		{
			if (source->forget != NULL)
				source->forget(plan->flow->id);
		}
	}
	role_leave(&saved);
}

/* The expectations' counts before any flow adds to them, or NIL if the flow counts afresh. */
static List *
counts_before_flows(const Dataset *dataset, List *flows)
{
	if (!dataset_is_streaming(dataset) || dataset->kind == DATASET_TOTALS || flows == NIL ||
		((FlowPlan *) linitial(flows))->flow->kind == FLOW_SNAPSHOT)
		return NIL;
	return expectation_list(dataset->id);
}

/* The details of the event "refreshed", as JSON. */
static char *
event_details(const Dataset *dataset, const Tally *tally, List *counts_before, TimestampTz start)
{
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfo(&json,
					 "{\"method\": \"%s\", \"rows_in\": " INT64_FORMAT
					 ", \"inserted\": " INT64_FORMAT ", \"updated\": " INT64_FORMAT
					 ", \"deleted\": " INT64_FORMAT ", \"dropped\": " INT64_FORMAT,
					 method_name(tally->method), tally->rows_in, tally->inserted, tally->updated,
					 tally->deleted, tally->dropped);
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

/* Warn of a lost flow or a replaced source.  The refresh goes on, since other flows may work, and
 * rows may wait in a replaced table. */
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

/* A dump can leave out the rows of any table.  A view is then rebuilt, and any other refused. */
static void
check_for_missing_rows(Dataset *dataset, List *flows)
{
	const char *why;

	if (dataset->kind != DATASET_VIEW && loss_is_emptied_unseen(dataset))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the rows of %s are missing", dataset->name),
				errdetail("It was probably restored from a dump that left its data out."),
				errhint("To load it again from its sources, refresh with full_refresh => true."));

	/* Totals have their state, from which their table can be written again. */
	if (dataset->kind == DATASET_TOTALS && OidIsValid(dataset->filled_oid) &&
		dataset->filled_oid != dataset->relid)
		dataset->signature = NULL;
	if (dataset->kind == DATASET_VIEW && (why = loss_why_rebuild(dataset, flows)) != NULL)
	{
		view_forget_state(dataset, why);
		dataset->filled_oid = loss_has_rows(dataset) ? dataset->relid : InvalidOid;
	}
}

/* Put the refresh on record.  An idle continuous update writes nothing, unless to end a failure. */
static void
record_outcome(const Update *update, Dataset *dataset, const Tally *tally, List *counts_before,
			   TimestampTz start)
{
	const char *method = method_name(tally->method);

	if (tally->method != METHOD_NONE)
		event_add(update, dataset, "info", "refreshed",
				  tally->reason ? psprintf("%s: %s", method, tally->reason) : method,
				  event_details(dataset, tally, counts_before, start));
	else if (update->is_continuous && dataset->last_refresh != 0 && failure_find(dataset) == NULL)
		return;
	dataset->last_refresh = GetCurrentTimestamp();
	dataset->last_method = pstrdup(method);
	dataset_save(dataset);
}

/*
 * The caller holds the locks and has pushed the refresh's snapshot.  full_refresh empties a
 * streaming table first; the caller has seen that this is allowed.
 */
void
dataset_refresh(const Update *update, Dataset *dataset, List *flows, bool full_refresh,
				SourceMemos *shared, Tally *tally)
{
	bool starts_over = full_refresh && dataset_is_streaming(dataset);
	TimestampTz start = GetCurrentTimestamp();
	List *counts_before;

	if (!update->is_continuous)
		warn_of_trouble(dataset, flows);
	if (starts_over)
		start_over(dataset, flows, tally);
	else
		check_for_missing_rows(dataset, flows);
	counts_before = counts_before_flows(dataset, flows);
	if (dataset_delivers(dataset))
		deliver_dataset(update, dataset, flows, full_refresh, tally);
	else
	{
		FlowRun model = {update, dataset, flows, NULL, full_refresh, tally};

		flows_run(&model, shared);
		totals_finish(&model);
	}
	if (starts_over)
	{
		tally->method = METHOD_FULL;
		tally->reason = "full_refresh was asked for";
		dataset->filled_oid = InvalidOid;
	}
	loss_note_rows(dataset, tally->inserted, tally->deleted);
	if (full_refresh)
		dataset->last_full_id = update->id;
	record_outcome(update, dataset, tally, counts_before, start);
}
