/*
 * Backfilling totals, below a table that has been backfilled.
 *
 * The totals give up what their query makes of the parents' former rows, and gain what it makes of
 * the present ones.  The two are netted first, so a row is taken back only if it really counts
 * otherwise now.  No other row is read, so those that have expired stay counted.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "backfill/reread.h"
#include "backfill/totals.h"
#include "catalog/provenance.h"
#include "catalog/quarantine.h"
#include "ivm/depend/fingerprint.h"
#include "ivm/step/inspect.h"
#include "totals/adder.h"
#include "util/compat.h"
#include "util/role.h"
#include "util/walk.h"
#include "write/net.h"

typedef struct Amendment
{
	Stage *stage;
	const FlowPlan *plan;
	Netter *netter;
	Adder *adder;
	const char *why_no_taking_back;
	const char *obstacle;
} Amendment;

static bool
calls_user_function(Query *query)
{
	foreach_oid(function, fingerprint_take(list_make1(copyObject(query)))->functions)
	{
		if (get_func_namespace(function) != internal_schema())
			return true;
	}
	return false;
}

static bool
is_stream_entry(const FlowPlan *plan, const Query *level, int rtindex)
{
	foreach_ptr(Stream, stream, plan->streams)
	{
		if (stream->level == level &&
			(rtindex == stream->table_index || rtindex == stream->marker_index))
			return true;
	}
	return false;
}

/* Does what the flow makes of a streamed row rest on anything but that row? */
static bool
reads_more_than_streams(const FlowPlan *plan)
{
	List *computed = NIL;

	foreach_node(Query, level, query_levels(plan->query))
	{
		computed = lappend(lappend(computed, level->targetList), level->jointree);
		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			if (is_stream_entry(plan, level, foreach_current_index(rte) + 1))
				continue;
			if (rte->rtekind == RTE_RELATION)
				return true;
			foreach_node(RangeTblFunction, function, rte->functions)
				computed = lappend(computed, function->funcexpr);
			computed = lappend(lappend(computed, rte->values_lists), rte->tablefunc);
		}
	}
	return inspect_why_unstable((Node *) computed) != NULL || calls_user_function(plan->query);
}

/* Why a row may have been counted otherwise than the query would count it now; or NULL. */
static const char *
why_no_taking_back(const Dataset *dataset, const FlowPlan *plan)
{
	if (provenance_list(dataset->id) != NIL)
		return "Its totals may have been counted by another query, or have lost groups.";
	foreach_ptr(Stream, stream, plan->streams)
	{
		if (stream->mode == STREAM_SKIP_CHANGES)
			return "Its totals may have skipped changes of those rows.";
	}
	if (reads_more_than_streams(plan))
		return "What its totals have counted rests on a table, a function or a time that may have "
			   "changed.";
	return NULL;
}

static void
put_former(TupleTableSlot *row, void *netter)
{
	net_put(netter, row, -1);
}

static void
put_netted(const NetRow *net, void *arg)
{
	Amendment *self = arg;

	if (net->weight < 0 && self->why_no_taking_back != NULL)
		self->obstacle = self->why_no_taking_back;
	adder_put(self->adder, net->row, net->weight);
}

static void
amend(void *arg)
{
	Amendment *self = arg;
	Stage *stage = self->stage;
	const FlowPlan *plan = self->plan;

	self->why_no_taking_back = why_no_taking_back(stage->dataset, plan);
	self->netter = net_begin(query_result_desc(plan->query), NULL);
	reread_parents(stage, plan, true, (RowSink){put_former, self->netter});
	reread_parents(stage, plan, false, net_sink(self->netter));
	self->adder = adder_begin(stage->dataset, plan->flow, plan->totals, &stage->tally);
	net_finish(self->netter, put_netted, self);
	if (self->obstacle == NULL && !adder_end(self->adder))
		self->obstacle = "Its totals cannot give up a row that was a minimum or a maximum, that "
						 "DISTINCT has counted, or whose group is gone.";
}

/*
 * Has the parent gained rows, which may be those that it had lost since they were counted?  Without
 * a key, a corrected row is a delete and an insert.
 */
static bool
may_have_regained_rows(const Stage *parent, const FlowPlan *plan)
{
	List *cursors = cursors_open(plan->flow->id, plan->demands);
	int64 corrected = stage_given_key(parent) == NIL ? parent->tally.deleted : 0;

	return parent->tally.inserted > corrected &&
		   cursor_of(cursors, parent->dataset->relid)->reader->has_loss;
}

/* Returns NULL; or why it cannot be done, as a sentence, and the caller must raise an error. */
const char *
totals_backfill(Stage *stage)
{
	Amendment self = {stage, linitial(stage->flows)};
	bool has_change = false;

	foreach_ptr(Stage, parent, stage->parents)
	{
		if (may_have_regained_rows(parent, self.plan))
			return "Its totals have counted rows that are gone, and might count them again.";
		has_change |= stage_has_changed(parent);
	}
	if (!has_change)
		return NULL;
	if (quarantine_has_record(stage->dataset->id))
		return "Its totals lack rows that are in quarantine.";
	sources_act_for_flow(stage->dataset, self.plan->flow, NIL, amend, &self);
	return self.obstacle;
}
