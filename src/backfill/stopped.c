/*
 * Getting a stream going again that a correction of its table has stopped.
 *
 * The refresh that begins a backfill passes over the updates and deletes, as skip_changes would.
 * The log has only counted them, so nothing says that they were all in the range.  Unless the
 * backfill replaces just as many rows, and removes just as many, we compare the rest of the table
 * with its flows too.  An update may also have moved a row into the range, or out of it.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "backfill/appended.h"
#include "backfill/range.h"
#include "backfill/stopped.h"
#include "catalog/event.h"
#include "pipeline/loss.h"
#include "source/table/table.h"
#include "util/compat.h"
#include "util/relation.h"

/* Note the corrections that wait for a flow, and return whether they would stop it. */
static bool
note_flow(Corrections *corrections, const FlowPlan *plan)
{
	List *cursors = cursors_open(plan->flow->id, plan->demands);
	List *seen = NIL;

	foreach_ptr(Stream, stream, plan->streams)
	{
		Cursor *cursor = stream->mode == STREAM_INSERTS ? cursor_of(cursors, stream->relid) : NULL;
		bool has_removals;

		if (cursor == NULL || !cursor->reader->started || list_member_ptr(seen, cursor))
			continue;
		has_removals = (cursor->backlog.marks & (MARK_TRUNCATED | MARK_REMOVED)) != 0;
		if (cursor->backlog.counts.updates + cursor->backlog.counts.deletes == 0 && !has_removals)
			continue;
		seen = lappend(seen, cursor);
		corrections->updates += cursor->backlog.counts.updates;
		corrections->deletes += cursor->backlog.counts.deletes;
		corrections->has_removals |= has_removals;
		corrections->relid = stream->relid;
		cursor->reader->has_loss = table_has_lost_rows(cursor, plan->streams);
		corrections->readers = lappend(corrections->readers, cursor->reader);
	}
	return seen != NIL;
}

/* Return FlowPlans that no correction stops.  Call under the refresh's snapshot. */
List *
stopped_pass_over(Corrections *corrections, const Dataset *dataset, List *flows)
{
	bool is_stopped = false;

	foreach_ptr(FlowPlan, plan, flows)
		is_stopped |= note_flow(corrections, plan);
	if (!is_stopped)
		return flows;

	/* The plans that were given are cached, and must not be changed. */
	flows = plan_build(dataset);
	foreach_ptr(FlowPlan, plan, flows)
	{
		foreach_ptr(Stream, stream, plan->streams)
		{
			if (stream->mode == STREAM_INSERTS)
				stream->mode = STREAM_SKIP_CHANGES;
		}
	}
	return flows;
}

/* Call after that refresh.  It has taken each update for a loss, but the backfill brings them in.
 */
void
stopped_note_losses(const Corrections *corrections)
{
	foreach_ptr(Reader, before, corrections->readers)
	{
		Reader *reader = reader_get(before->flow_id, before->source_id);

		reader->has_loss = before->has_loss;
		reader_save(reader);
	}
}

/* May an update have given a row of this range other values, or taken it out? */
static bool
has_stale_rows(Stage *stage, Node *range)
{
	DifferenceCounts counts = appended_compare(stage, range);

	if (counts.come + counts.updated > 0)
		return true;

	/* A row that the flows no longer give may be one that its source has lost. */
	return counts.gone > 0 && (stage->tally.inserted > stage->tally.deleted ||
							   loss_find_in_flows(stage->dataset, stage->flows, NIL) == NULL);
}

/* Call once the table has been backfilled.  kept is the range of the rows that have not expired. */
void
stopped_check(const Corrections *corrections, Stage *stage, Node *kept)
{
	int64 replaced = stage->tally.updated + stage->tally.deleted;
	int64 removed = stage->tally.deleted - stage->tally.inserted;
	BooleanTest *outside = makeNode(BooleanTest);
	const char *name;

	if (!OidIsValid(corrections->relid) ||
		(replaced == corrections->updates + corrections->deletes &&
		 removed == corrections->deletes && !corrections->has_removals))
		return;
	name = relation_name(corrections->relid);
	outside->arg = (Expr *) stage->range;
	outside->booltesttype = IS_NOT_TRUE;
	if (corrections->updates > 0 &&
		has_stale_rows(stage, range_of_parts(list_make2(outside, kept))))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot backfill %s without passing over updates of %s",
					   stage->dataset->name, name),
				errdetail("Its flows also give other rows than it has outside the range."),
				errhint("Widen the condition; or, to ignore those, read STREAM(%s, skip_changes => "
						"true).",
						name));
	if (corrections->has_removals || corrections->deletes > stage->tally.deleted)
		event_warn(
			stage->update, stage->dataset, "backfilled",
			psprintf("rows outside the range that were deleted from %s have been kept", name), NULL,
			"If they are to go, backfill them with allow_loss => true.");
}
