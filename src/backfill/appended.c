/*
 * Backfilling a table that appends.
 *
 * A row that the flows no longer give has either been corrected, or lost by its source.  If a full
 * refresh would lose nothing, it is the former.  Otherwise the source may have lost only rows
 * outside the range, and we go on if the rows themselves show that.
 */
#include "postgres.h"

#include "backfill/appended.h"
#include "backfill/descent.h"
#include "backfill/failed.h"
#include "backfill/reread.h"
#include "capture/member.h"
#include "pipeline/loss.h"
#include "util/compat.h"
#include "util/role.h"

typedef struct Comparison
{
	Stage *stage;
	Difference *difference;
	TableWriter *writer;
	bool has_identity;
	int64 stored;
	int64 released; /* from quarantine */
	int64 set_aside;
	DifferenceCounts counts;
} Comparison;

/* The names of the columns that tell a row: a primary key, or a copy of the only source's. */
static List *
find_identity(const Stage *stage)
{
	const FlowPlan *plan = linitial(stage->flows);
	List *traces = trace_streams(plan->query);
	const Trace *trace;
	Bitmapset *key = NULL;

	if (stage_given_key(stage) != NIL || list_length(stage->flows) > 1 || list_length(traces) != 1)
		return stage_given_key(stage);
	trace = linitial(traces);
	if (stream_is_call(trace->stream))
		return NIL;
	foreach_int(number, member_primary_key(trace->stream->relid))
		key = bms_add_member(key, number);
	return descent_copies(stage, plan, trace, key);
}

static void
take_row(TupleTableSlot *row, bool passes, void *arg)
{
	Comparison *self = arg;

	if (passes)
		difference_put_new(self->difference, row);
	else
	{
		difference_put_rejected(self->difference, row);
		self->set_aside += checker_quarantine_reasons(self->writer->checker) != NIL;
	}
}

/* Compare these stored rows with those that the flows give in the range. */
static void
compare(Comparison *self, Tuplestorestate *stored, Node *range, CheckMode mode)
{
	Stage *stage = self->stage;
	const Dataset *dataset = stage->dataset;
	List *identity = find_identity(stage);
	SavedRole saved;

	self->has_identity = identity != NIL;
	self->difference = difference_begin(stage, identity);
	foreach_ptr(FlowPlan, plan, stage->flows)
	{
		role_enter(dataset->owner, plan->flow->settings, &saved);
		self->writer = table_writer_begin_diverted(dataset, stage->flows, plan->flow->name, mode,
												   take_row, self);
		role_leave(&saved);
		reread_range(stage, plan, self->writer, range, sink_to_nowhere());
		role_enter(dataset->owner, plan->flow->settings, &saved);
		table_writer_end(self->writer);
		role_leave(&saved);
	}

	/* A type's hash and equality may be its owner's code. */
	role_enter(dataset->owner, NIL, &saved);
	self->stored =
		(int64) sink_drain(stored, stage->desc, (RowSink){difference_put_stored, self->difference});
	self->counts = difference_find(self->difference);
	role_leave(&saved);
}

/*
 * Do the rows show that the sources still hold all of the range?  They do if each row that goes has
 * a successor: by its identity or, where there is none, by their number.
 */
static bool
sources_hold_range(const Comparison *self)
{
	int64 leaving = self->counts.gone + self->released;
	int64 arriving = self->counts.come + self->set_aside;

	if (self->released > arriving + self->counts.updated)
		return false;
	return self->counts.missing == 0 || (!self->has_identity && leaving == arriving) ||
		   self->stored <= self->stage->from_above;
}

static void
check_loss(const Comparison *self)
{
	const Stage *stage = self->stage;

	if (self->counts.gone > 0 && !stage->allows_loss)
		stage_refuse_loss(stage, loss_find_cascade(stage->dataset, NIL));
	if (!sources_hold_range(self))
		stage_refuse_loss(stage, stage_find_loss(stage));
}

/* Replace the rows of the stage's range.  Call as the role that gave the condition. */
void
appended_backfill(Stage *stage)
{
	const Dataset *dataset = stage->dataset;
	const Tally *tally = &stage->tally;
	Comparison self = {stage};
	SavedRole saved;

	stage->before = stage_read(stage, stage->range);
	failed_rows_forget_replaced(stage);
	self.released = stage_release_quarantined(stage);
	compare(&self, stage->before, stage->range, CHECK_AGAIN);
	check_loss(&self);

	role_enter(dataset->owner, ((FlowPlan *) linitial(stage->flows))->flow->settings, &saved);
	difference_write(self.difference);
	role_leave(&saved);

	/* The tables below get only the rows of the range, and a later backfill finds only those. */
	stage->after = stage_read(stage, stage->range);
	if (tuplestore_tuple_count(stage->after) != self.stored - tally->deleted + tally->inserted)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("could not backfill %s, since rows left the range as they were written",
					   dataset->name),
				errhint("Use a condition on columns that no trigger changes."));
}

/* How the table differs in a range from what its flows give.  This writes nothing. */
DifferenceCounts
appended_compare(Stage *stage, Node *range)
{
	Tuplestorestate *stored = stage_read(stage, range);
	Comparison self = {stage};

	compare(&self, stored, range, CHECK_FILTER);
	difference_end(self.difference);
	return self.counts;
}
