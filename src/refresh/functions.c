/*
 * dlt.refresh() and dlt.verify().
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/access.h"
#include "flow/dataset.h"
#include "ivm/verify/verify.h"
#include "pipeline/plan.h"
#include "refresh/refresh.h"
#include "util/args.h"
#include "util/extension.h"

typedef struct Comparison
{
	const Dataset *dataset;
	const FlowPlan *plan;
	int64 missing;
	int64 extra;
} Comparison;

CHECKED_FUNCTION_INFO_V1(dlt_refresh);
CHECKED_FUNCTION_INFO_V1(dlt_verify);

static void
return_outcome(const RefreshItem *item, int64 microseconds, void *arg)
{
	ReturnSetInfo *result = arg;
	const Tally *tally = &item->tally;
	Interval duration = {.time = microseconds};
	Datum values[] = {
		CStringGetTextDatum(item->dataset->name),
		CStringGetTextDatum(method_name(tally->method)),
		Int64GetDatum(tally->rows_in),
		Int64GetDatum(tally->inserted),
		Int64GetDatum(tally->updated),
		Int64GetDatum(tally->deleted),
		Int64GetDatum(tally->dropped),
		IntervalPGetDatum(&duration),
		CStringGetTextDatum(tally->reason ? tally->reason : ""),
	};
	bool nulls[lengthof(values)] = {0};

	nulls[lengthof(values) - 1] = tally->reason == NULL;
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static void
forget_rows(void *result)
{
	tuplestore_clear(((ReturnSetInfo *) result)->setResult);
}

Datum
dlt_refresh(PG_FUNCTION_ARGS)
{
	RefreshRequest request = {.selector = arg_required_text(fcinfo, 0, "selector"),
							  .full_refresh = arg_bool(fcinfo, 1, false),
							  .upstream = arg_bool(fcinfo, 2, true),
							  .allow_loss = arg_bool(fcinfo, 3, false),
							  .report = return_outcome,
							  .forget_reports = forget_rows,
							  .arg = fcinfo->resultinfo};

	access_begin("refresh");
	InitMaterializedSRF(fcinfo, 0);
	refresh_run(&request);
	return (Datum) 0;
}

static void
compare_with_query(void *arg)
{
	Comparison *self = arg;

	view_compare(self->dataset, self->plan->flow, view_plan_with_query(self->plan->view),
				 &self->missing, &self->extra);
}

static void
return_comparison(const RefreshItem *item, int64 microseconds, void *arg)
{
	ReturnSetInfo *result = arg;
	Comparison comparison = {item->dataset};

	if (item->is_skipped || item->dataset->kind != DATASET_VIEW)
		return;
	if (item->flows == NIL)
	{
		/* The view has lost its query, so nothing says what it should hold. */
		tuplestore_putvalues(
			result->setResult, result->setDesc,
			(Datum[]){CStringGetTextDatum(item->dataset->name), BoolGetDatum(false), 0, 0},
			(bool[]){false, false, true, true});
		return;
	}
	comparison.plan = linitial(item->flows);
	sources_act_for_flow(item->dataset, comparison.plan->flow, NIL, compare_with_query,
						 &comparison);
	tuplestore_putvalues(result->setResult, result->setDesc,
						 (Datum[]){CStringGetTextDatum(item->dataset->name),
								   BoolGetDatum(comparison.missing == 0 && comparison.extra == 0),
								   Int64GetDatum(comparison.missing),
								   Int64GetDatum(comparison.extra)},
						 (bool[4]){0});
}

Datum
dlt_verify(PG_FUNCTION_ARGS)
{
	RefreshRequest request = {.selector = arg_required_text(fcinfo, 0, "selector"),
							  .upstream = true,
							  .report = return_comparison,
							  .forget_reports = forget_rows,
							  .arg = fcinfo->resultinfo};

	access_begin("verify");
	InitMaterializedSRF(fcinfo, 0);
	refresh_run(&request);
	return (Datum) 0;
}
