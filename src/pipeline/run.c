/*
 * Refreshing one dataset.
 *
 * Each flow reads what is new since its position, writes it, and stores its new position, all in
 * the caller's transaction.  The caller holds the locks and has pushed the refresh's snapshot.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "capture/member.h"
#include "catalog/expectation.h"
#include "cdc/ledger.h"
#include "cdc/snapshot.h"
#include "ivm/view.h"
#include "pipeline/graph.h"
#include "pipeline/inlet.h"
#include "pipeline/plan.h"
#include "pipeline/run.h"
#include "source/read.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

typedef struct Feeder
{
	Inlet *inlet;
	Projection *casts;
	int change_type_column; /* or -1 */
	Tally *tally;
} Feeder;

static bool
is_change_without_row(TupleTableSlot *row, int column)
{
	bool is_null = true;
	Datum value = column < 0 ? (Datum) 0 : slot_getattr(row, column + 1, &is_null);
	const char *type = is_null ? "" : TextDatumGetCString(value);

	return !is_null && (strcmp(type, "delete") == 0 || strcmp(type, "truncate") == 0);
}

static void
feed_row(TupleTableSlot *row, void *arg)
{
	Feeder *feeder = arg;

	feeder->tally->rows_in++;
	(void) inlet_put(feeder->inlet, projection_apply(feeder->casts, row),
					 is_change_without_row(row, feeder->change_type_column));
}

static void
run_streaming_flow(const Dataset *dataset, List *flows, const FlowPlan *plan, List *cursors,
				   Tally *tally)
{
	Feeder feeder = {inlet_begin(dataset, flows, plan->flow->name, CHECK_ADD, tally),
					 .tally = tally};
	Query *query = streams_show_change_type(plan->query, &feeder.change_type_column);

	feeder.casts = projection_create(
		terms_assign_by_name(query_result_desc(plan->query), feeder.inlet->desc, dataset->relid),
		feeder.inlet->desc);
	if (plan->flow->kind == FLOW_ONCE)
	{
		Flow done = *plan->flow;

		(void) query_run(query, NULL, (RowSink){feed_row, &feeder});
		done.done = true;
		flow_save(&done);
		plan_invalidate(dataset);
	}
	else
		streams_read(query, cursors, (RowSink){feed_row, &feeder});
	inlet_end(feeder.inlet);
	tally->method = dataset->kind == DATASET_KEYED ? "apply_changes" : "append";
}

/* A snapshot that only looks empty would delete every key. */
static void
run_snapshot_flow(const Dataset *dataset, const FlowPlan *plan, Tally *tally)
{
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
	snapshot_apply(dataset, plan->flow, plan->query, tally);
}

static void
start_over(const Dataset *dataset, List *flows, Tally *tally)
{
	SavedRole saved;

	role_enter(dataset->owner, ((FlowPlan *) linitial(flows))->flow->settings, &saved);
	table_delete_all(dataset->relid, true, tally);
	foreach_ptr(char, name, ledger_table_names(dataset))
	{
		if (OidIsValid(internal_relation(name)))
			table_delete_all(internal_relation(name), true, NULL);
	}
	expectations_restart(dataset);
	foreach_ptr(FlowPlan, plan, flows)
		readers_restart(plan->flow->id);
	role_leave(&saved);
}

static bool
has_work(const Dataset *dataset, const FlowPlan *plan, List *cursors)
{
	if (plan->view != NULL)
		return !view_is_current(dataset, plan->view, cursors);
	if (plan->flow->kind == FLOW_SNAPSHOT)
		return true;
	return plan->flow->kind == FLOW_ONCE ? !plan->flow->done : streams_have_news(cursors);
}

static char *
event_details(const Dataset *dataset, const Tally *tally, List *counts_before)
{
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfo(&json,
					 "{\"method\": \"%s\", \"rows_in\": " INT64_FORMAT
					 ", \"inserted\": " INT64_FORMAT ", \"updated\": " INT64_FORMAT
					 ", \"deleted\": " INT64_FORMAT ", \"dropped\": " INT64_FORMAT,
					 tally->method, tally->rows_in, tally->inserted, tally->updated, tally->deleted,
					 tally->dropped);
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

/* For a streaming table, full_refresh empties it first; the caller has seen that this is allowed.
 */
void
run_dataset(const Update *update, Dataset *dataset, List *flows, bool full_refresh, Tally *tally)
{
	bool starts_over = full_refresh && dataset->kind != DATASET_VIEW;
	List *counts_before = NIL;

	if (starts_over)
		start_over(dataset, flows, tally);
	foreach_ptr(FlowPlan, plan, flows)
	{
		List *cursors = cursors_open(plan->flow->id, plan->demands);
		bool must_run = full_refresh || has_work(dataset, plan, cursors);
		SavedRole saved;

		if (!must_run)
		{
			cursors_rest(cursors);
			continue;
		}
		if (tally->method == NULL && plan->view == NULL && plan->flow->kind != FLOW_SNAPSHOT)
			counts_before = expectation_list(dataset->id);
		role_enter(dataset->owner, plan->flow->settings, &saved);
		if (plan->view != NULL)
			view_refresh(dataset, plan->flow, plan->view, cursors, full_refresh, tally);
		else if (plan->flow->kind == FLOW_SNAPSHOT)
			run_snapshot_flow(dataset, plan, tally);
		else
			run_streaming_flow(dataset, flows, plan, cursors, tally);
		role_leave(&saved);
		cursors_advance(cursors);
	}
	if (starts_over)
	{
		tally->method = "full";
		tally->reason = "full_refresh was asked for";
	}

	if (tally->method != NULL)
		event_add(update, dataset, "info", "refreshed",
				  tally->reason ? psprintf("%s: %s", tally->method, tally->reason) : tally->method,
				  event_details(dataset, tally, counts_before));
	else
		tally->method = "none";
	dataset->last_refresh = GetCurrentTimestamp();
	dataset->last_method = pstrdup(tally->method);
	dataset->last_update_id = update->id;
	dataset_save(dataset);
}
