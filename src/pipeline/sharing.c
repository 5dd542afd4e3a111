/*
 * Which streams can share a target of apply_changes.
 *
 * A target does not record which stream gave a row.  When a table loses a key, the other tables
 * that are read with CHANGES can be searched for it.  No other kind of stream can, so there the
 * delete might remove a row that has only moved, and the user has to say that it may.
 */
#include "postgres.h"

#include "pipeline/plan.h"
#include "pipeline/sharing.h"
#include "source/stream.h"
#include "util/compat.h"

/* A target's FlowPlans without its seeds, which give only the past of the others' keys. */
List *
sharing_live_flows(List *flows)
{
	List *live = NIL;

	foreach_ptr(FlowPlan, plan, flows)
	{
		if (plan->flow->kind != FLOW_ONCE)
			live = lappend(live, plan);
	}
	return live;
}

/*
 * Do all of these FlowPlans give whole rows of CHANGES, and nothing else?  Those that ignore nulls
 * do not, since each gives some columns of keys that they all have.
 */
bool
sharing_reads_only_changes(List *flows)
{
	foreach_ptr(FlowPlan, plan, flows)
	{
		if (plan->flow->kind != FLOW_APPLY_CHANGES || plan->streams == NIL ||
			(list_length(flows) > 1 && (plan_has_calls(plan) || plan->flow->ignore_null_updates)))
			return false;
		foreach_ptr(Stream, stream, plan->streams)
		{
			if (stream->mode != STREAM_CHANGES)
				return false;
		}
	}
	return true;
}

/* The list has all of the dataset's FlowPlans. */
void
sharing_refuse_unsure_deletes(const Dataset *dataset, List *flows)
{
	if (dataset->kind != DATASET_KEYED || sharing_reads_only_changes(sharing_live_flows(flows)))
		return;
	foreach_ptr(FlowPlan, plan, flows)
	{
		if (plan->flow->apply_as_deletes != NULL)
			continue;
		foreach_ptr(Stream, stream, plan->streams)
		{
			if (stream->mode != STREAM_CHANGES)
				continue;
			ereport(
				ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("flow \"%s\" of %s must say what the deletes of CHANGES do",
					   plan->flow->name, dataset->name),
				errdetail("The target also takes another kind of stream, or partial events, so a "
						  "delete could remove a row that has moved there."),
				errhint(
					"Give that flow apply_as_deletes => $$_change_type = 'delete'$$ to delete a key "
					"whichever source gave it, or 'false' to keep it. If rows move between "
					"tables, read them all with CHANGES."));
		}
	}
}
