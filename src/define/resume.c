/*
 * dlt.resume_stream(): going on with a stream that a swap has stopped.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "capture/position.h"
#include "catalog/access.h"
#include "catalog/event.h"
#include "catalog/moved.h"
#include "define/succession.h"
#include "pipeline/plan.h"
#include "pipeline/replaced.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/extension.h"

CHECKED_FUNCTION_INFO_V1(dlt_resume_stream);

/* Take a reader past the swaps that have stopped it, and return whether there were any. */
static bool
resume_reader(const Dataset *dataset, const Flow *flow, Reader *reader)
{
	Backlog backlog;
	Snapshot latest;
	Log log;

	if (!replaced_has_stopped(dataset, flow, reader, &backlog) ||
		!log_find(reader->source_id, &log))
		return false;
	foreach_ptr(MovedInput, input, moved_list_of_kind(flow->id, MOVED_LATE))
	{
		if (input->source_id == reader->source_id)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot resume %s, which would miss what was written just after the swap",
					   dataset->name),
				errdetail("Flow \"%s\" could turn to the new table only later.", flow->name),
				errhint("Define it again with reset => true; or with keep_rows => true, and a "
						"WHERE that leaves out the rows that it has."));
	}
	latest = RegisterSnapshot(GetLatestSnapshot());
	position_skip_swaps(&log, reader, latest);
	UnregisterSnapshot(latest);

	/* Nothing shows that the new table has every row of the old. */
	reader->has_loss = true;
	reader_save(reader);
	return true;
}

Datum
dlt_resume_stream(PG_FUNCTION_ARGS)
{
	bool has_resumed = false;
	Dataset *dataset;

	access_begin("resume_stream");
	succession_settle_own();
	dataset = access_open(arg_required_text(fcinfo, 0, "dataset"));
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		foreach_ptr(Reader, reader, reader_list_of_flow(flow->id))
			has_resumed |= resume_reader(dataset, flow, reader);
	}
	if (!has_resumed)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("no stream of %s has been stopped by a swap", dataset->name),
				errhint("The column last_error of dlt.datasets tells why a dataset has failed."));
	plan_invalidate(dataset);
	event_add(NULL, dataset, "info", "resumed",
			  "it goes on with the table that replaced its source", NULL);
	PG_RETURN_VOID();
}
