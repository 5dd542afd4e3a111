/*
 * Running the flows of a streaming table or a materialized view.
 */
#ifndef DLT_FLOW_RUN_H
#define DLT_FLOW_RUN_H

#include "pipeline/plan.h"
#include "write/writer.h"

/* One flow's part in a refresh. */
typedef struct FlowRun
{
	const Update *update;
	Dataset *dataset;
	List *flows; /* all of the dataset's FlowPlans */
	const FlowPlan *plan;
	bool is_full;
	Tally *tally;

	List *scans;   /* a SourceScan for each of the plan's sources */
	List *cursors; /* on the change logs of its tables */
	bool has_work;
} FlowRun;

extern void flows_run(const FlowRun *model, SourceMemos *shared);

/* What a refresh that has written to a streaming table reports. */
static inline Method
streaming_method(const Dataset *dataset)
{
	if (dataset->kind == DATASET_TOTALS)
		return METHOD_INCREMENTAL;
	return dataset->kind == DATASET_KEYED ? METHOD_APPLY_CHANGES : METHOD_APPEND;
}

#endif
