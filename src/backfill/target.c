/*
 * Backfilling a target of apply_changes.
 *
 * One batch takes back the old events, gives the new ones, and then repeats all the other events of
 * their keys, since an event that was overridden may now count.  The old events are those behind
 * the rows of the range or, below a parent, those that the flows make of its former rows.
 */
#include "postgres.h"

#include "backfill/failed.h"
#include "backfill/range.h"
#include "backfill/reread.h"
#include "backfill/target.h"
#include "cdc/retraction.h"
#include "pipeline/sharing.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/role.h"
#include "util/walk.h"

typedef enum Phase
{
	PHASE_OLD,
	PHASE_NEW,
	PHASE_OTHERS
} Phase;

typedef struct Redoing
{
	Stage *stage;
	Retraction *retraction;
	KeySet *keys;
	List *key_positions; /* in an event */
	char *unread;		 /* why some flow's events cannot be repeated, or NULL */

	/* The flow whose events are being put. */
	Phase phase;
	const FlowPlan *plan;
	Checker *checker;
	Applier *applier;
} Redoing;

static void
take_row(TupleTableSlot *row, void *arg)
{
	Redoing *self = arg;
	TupleTableSlot *event;

	/* A truncate has been stored once and for all.  It cannot be taken back. */
	if (applier_is_truncate(self->applier, row))
	{
		if (self->phase != PHASE_OTHERS && self->stage->parents != NIL)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot backfill %s with a range that has a truncate",
						   self->stage->dataset->name),
					errhint("Leave the truncate out of the condition, or refresh fully."));
		return;
	}
	if (self->phase == PHASE_OLD)
	{
		(void) checker_passes(self->checker, row, -1, applier_is_delete(self->applier, row));
		if ((event = applier_unselected_of(self->applier, row)) != NULL)
			retraction_take_back(self->retraction, event);
	}
	else if ((event = applier_event_of(self->applier, row)) != NULL)
		retraction_put(self->retraction, event);
	if (event != NULL && self->phase != PHASE_OTHERS)
		key_set_add(self->keys, event, self->key_positions);
}

static void
begin_flow(void *arg)
{
	Redoing *self = arg;
	const Dataset *dataset = self->stage->dataset;
	const Flow *flow = self->plan->flow;
	TupleDesc result = query_result_desc(self->plan->query);

	self->checker = checker_begin(dataset, flow->name, result,
								  self->phase == PHASE_OTHERS ? CHECK_FILTER : CHECK_AGAIN, NULL);
	self->applier = applier_begin(dataset, flow, result, self->checker, &self->stage->tally);
	if (self->stage->parents != NIL && self->phase != PHASE_OTHERS)
		reread_parents(self->stage, self->plan, self->phase == PHASE_OLD,
					   (RowSink){take_row, self});
}

static void
end_flow(void *arg)
{
	Redoing *self = arg;

	applier_end(self->applier);
	checker_end(self->checker);
}

/* Seeds come first, so that they lose ties. */
static void
run_phase(Redoing *self, Phase phase, Node *range)
{
	const Stage *stage = self->stage;
	List *live = sharing_live_flows(stage->flows);

	self->phase = phase;
	foreach_ptr(FlowPlan, plan, list_concat(list_difference_ptr(stage->flows, live), live))
	{
		char *unread = target_why_not(plan);

		if (unread != NULL)
		{
			self->unread = unread;
			continue;
		}
		self->plan = plan;
		sources_act_for_flow(stage->dataset, plan->flow, NIL, begin_flow, self);
		if (range != NULL)
			reread_range(stage, plan, NULL, range, (RowSink){take_row, self});
		sources_act_for_flow(stage->dataset, plan->flow, NIL, end_flow, self);
	}
}

/* Take back the events behind the stored rows of the range. */
static void
take_back_rows(Redoing *self)
{
	Stage *stage = self->stage;
	int width = stage->desc->natts - STORED_COLUMNS;
	Tuplestorestate *rows = stage_read(stage, stage->range);
	TupleTableSlot *row = MakeSingleTupleTableSlot(stage->desc, &TTSOpsMinimalTuple);
	List *positions = NIL;
	SavedRole saved;

	foreach_ptr(char, name, stage->dataset->keys)
		positions = lappend_int(positions, column_index(stage->desc, name));
	role_enter(stage->dataset->owner, NIL, &saved);
	while (tuplestore_gettupleslot(rows, true, false, row))
	{
		key_set_add(self->keys, row, positions);
		slot_getallattrs(row);
		retraction_take_back_row(
			self->retraction, (ItemPointer) DatumGetPointer(row->tts_values[width + STORED_TID]));
	}
	role_leave(&saved);
	ExecDropSingleTupleTableSlot(row);
	(void) stage_release_quarantined(stage);
}

/* Like reread_why_not(), for a flow of a target. */
char *
target_why_not(const FlowPlan *plan)
{
	if (plan->messages != NIL)
		return psprintf("Flow \"%s\" applies messages, each of which rests on those before it.",
						plan->flow->name);
	return reread_why_not(plan);
}

/* Call as the role that gave the condition.  The stage has either a range or parents. */
void
target_backfill(Stage *stage)
{
	const Dataset *dataset = stage->dataset;
	Redoing self = {stage, retraction_begin(dataset), key_set_create(stage, dataset->keys),
					row_first_columns(list_length(dataset->keys))};
	SavedRole saved;
	int64 unreplaced;

	if (stage->parents == NIL)
		take_back_rows(&self);
	else
	{
		run_phase(&self, PHASE_OLD, NULL);
		failed_rows_forget_replaced(stage);
	}
	run_phase(&self, PHASE_NEW, stage->parents == NIL ? stage->range : NULL);
	run_phase(&self, PHASE_OTHERS, key_set_range(self.keys, stage));

	role_enter(dataset->owner, ((FlowPlan *) linitial(stage->flows))->flow->settings, &saved);
	unreplaced = retraction_end(self.retraction, &stage->tally);
	role_leave(&saved);

	/* A history has kept all its other events, so it loses only what its parents meant it to. */
	if (unreplaced == 0 || (dataset->has_history && stage->parents != NIL))
		return;
	if (!stage->allows_loss)
		stage_refuse_loss(stage, self.unread);
	stage_refuse_loss(stage, stage_find_loss(stage));
}
