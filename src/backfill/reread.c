/*
 * Running a flow's query again on rows that it has had.
 *
 * The flow has just been refreshed under the same snapshot, so its tables hold nothing that it has
 * yet to read.  The parts of the range that may run as its owner go into its query.  The results
 * are collected, and the caller tests the other parts on those.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteManip.h"

#include "backfill/failed.h"
#include "backfill/range.h"
#include "backfill/reread.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/role.h"
#include "util/walk.h"

#define RESULTS_NAME "dlt_results"

typedef struct Rereading
{
	const Stage *stage;
	const FlowPlan *plan;
	TableWriter *writer; /* or NULL */
	const Query *query;
	TupleDesc result;
	const Stream *stream; /* that is being read; NULL for a flow that has none */

	List *inner; /* the parts of the range that go into the query */
	List *outer;

	/* The query's results, each followed by the table's columns that the outer parts read. */
	TupleDesc desc;
	AttrNumber *numbers; /* in that, of each of the table's columns */
	Projection *to_row;
	Tuplestorestate *rows;
} Rereading;

/* Why the flow's query cannot be run on all that it has read, as a sentence; or NULL. */
char *
reread_why_not(const FlowPlan *plan)
{
	const char *name = plan->flow->name;

	if (plan->trouble != NULL)
		return psprintf("It is incomplete: %s.", plan->trouble);
	if (plan->flow->kind == FLOW_SNAPSHOT)
		return psprintf("Flow \"%s\" takes snapshots, and each refresh reads all of one.", name);
	if (streams_have_changes(plan->streams))
		return psprintf("Flow \"%s\" reads CHANGES, which gives each change only once.", name);
	foreach_ptr(Stream, stream, plan->streams)
	{
		if (stream->source->reread == NULL)
			return psprintf("Flow \"%s\" uses %s, which cannot read a range again.", name,
							stream->source->function);
	}
	return NULL;
}

/* An expression over the query's result for a column of the table. */
static Node *
column_of_result(const Rereading *self, int number)
{
	TupleDesc column = CreateTemplateTupleDesc(1);
	Form_pg_attribute from = TupleDescAttr(self->stage->desc, number - 1);

	column_copy_base(column, 0, NameStr(from->attname), from);
	return linitial(expressions_assign_by_name(self->result, column, self->stage->dataset->relid));
}

/* The query, with the inner parts of the range as a further condition. */
static const Query *
restrict_query(const Rereading *self)
{
	Node *range = range_of_parts(self->inner);
	const Bitmapset *columns = range_columns(range);
	ParseState *state = make_parsestate(NULL);
	Query *query = makeNode(Query);
	List *values = NIL;

	if (self->inner == NIL)
		return self->query;
	addNSItemToQuery(state,
					 addRangeTableEntryForSubquery(state, copyObjectImpl(self->query),
												   makeAlias("flow", NIL), false, true),
					 true, false, false);
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->rtable = state->p_rtable;
	for (int i = 0; i < self->result->natts; i++)
		(void) query_add_target(query, (Node *) column_var(self->result, i), false);
	for (int number = -1; (number = bms_next_member(columns, number)) >= 0;)
		values = lappend(values, makeTargetEntry((Expr *) column_of_result(self, number),
												 (AttrNumber) number, NULL, false));
	query->hasSubLinks = checkExprHasSubLink(range);
	query->jointree =
		makeFromExpr(state->p_joinlist,
					 ReplaceVarsFromTargetList(range, 1, 0, linitial(query->rtable), values, 0,
											   REPLACEVARS_REPORT_ERROR, 0, &query->hasSubLinks));
	return query;
}

static void
prepare_rows(Rereading *self)
{
	const Bitmapset *columns = range_columns((Node *) self->outer);
	List *values = NIL;

	self->desc = columns_extend(self->result, bms_num_members(columns));
	self->numbers = palloc0(sizeof(AttrNumber) * self->stage->desc->natts);
	for (int i = 0; i < self->result->natts; i++)
		values = lappend(values, column_var(self->result, i));
	for (int number = -1; (number = bms_next_member(columns, number)) >= 0;)
	{
		column_copy_base(self->desc, list_length(values), psprintf("dlt column %d", number),
						 TupleDescAttr(self->stage->desc, number - 1));
		values = lappend(values, column_of_result(self, number));
		self->numbers[number - 1] = (AttrNumber) list_length(values);
	}
	self->to_row = projection_create(values, self->desc);
}

static void
collect_result(TupleTableSlot *result, void *arg)
{
	const Rereading *self = arg;

	tuplestore_puttupleslot(self->rows, projection_apply(self->to_row, result));
}

static void
run_query(void *arg)
{
	Rereading *self = arg;
	RowSink sink = {collect_result, self};
	const Stream *stream = self->stream;
	QueryInput *input;

	tuplestore_clear(self->rows);
	prepare_rows(self);
	if (stream == NULL)
	{
		(void) query_run(restrict_query(self), self->stage->environment, sink);
		return;
	}
	input = query_input_open(restrict_query(self), stream->source, stream->number, sink);
	input->query->environment = self->stage->environment;
	failed_rows_keep_out(self->stage, self->plan, input);
	if (self->writer != NULL)
		table_writer_watch(self->writer, input);
	stream->source->reread(self->stage->dataset, self->plan, input);
	query_input_close(input);
}

/*
 * The planner may test the range on a row that the query's own filter was to keep from it, as in a
 * cast of text that is checked first.  So after an error, have the caller test all of it.
 */
static void
collect_results(void *arg)
{
	Rereading *self = arg;

	if (self->inner != NIL && attempt(run_query, self) == NULL)
		return;
	self->outer = list_concat(self->outer, self->inner);
	self->inner = NIL;
	run_query(self);
}

/* Keep only the results that meet the outer parts. */
static void
test_results(Rereading *self)
{
	QueryEnvironment *environment = self->stage->environment;
	Tuplestorestate *passed = tuplestore_begin_heap(false, false, work_mem);
	Query *query;

	query_name_rows(environment, RESULTS_NAME, self->rows, self->desc);
	query = query_parse("SELECT * FROM " RESULTS_NAME, environment);
	query->jointree->quals =
		range_renumber(range_of_parts(self->outer), self->numbers, self->stage->desc->natts);
	query->hasSubLinks = checkExprHasSubLink(query->jointree->quals);
	(void) query_run(query, environment, sink_to_tuplestore(passed));
	tuplestore_end(self->rows);
	self->rows = passed;
}

static void
reread_stream(Rereading *self, const Stream *stream, RowSink sink)
{
	const Dataset *dataset = self->stage->dataset;
	SavedRole saved;

	self->stream = stream;
	self->rows = tuplestore_begin_heap(false, false, work_mem);
	sources_act_for_flow(dataset, self->plan->flow, NIL, collect_results, self);
	if (self->outer != NIL)
		test_results(self);
	role_enter(dataset->owner, self->plan->flow->settings, &saved);
	(void) sink_drain(self->rows, self->result, sink);
	role_leave(&saved);
	tuplestore_end(self->rows);
}

/* The flow's streams, without those that have the same rows as an earlier one. */
static List *
distinct_streams(const FlowPlan *plan)
{
	List *streams = NIL;

	foreach_ptr(Stream, stream, plan->streams)
	{
		bool is_new = true;

		foreach_ptr(Stream, earlier, streams)
			is_new &= earlier->source != stream->source || earlier->number != stream->number;
		if (is_new)
			streams = lappend(streams, stream);
	}
	return streams;
}

/*
 * Put the rows that the flow gives now in a range.  They go to the table writer or, if that is
 * NULL, to the sink, which is called as the flow's owner.  Call as the role that gave the
 * condition.
 */
void
reread_range(const Stage *stage, const FlowPlan *plan, TableWriter *writer, Node *range,
			 RowSink sink)
{
	Rereading self = {stage, plan, writer, plan->query};
	SavedRole saved;

	if (writer != NULL)
	{
		role_enter(stage->dataset->owner, plan->flow->settings, &saved);
		self.query = table_writer_prepare_query(writer, plan->query, &sink);
		role_leave(&saved);
	}
	self.result = query_result_desc(self.query);
	foreach_ptr(Node, part, range_parts(range))
	{
		if (range_can_run_as(part, stage->dataset, plan->flow))
			self.inner = lappend(self.inner, part);
		else
			self.outer = lappend(self.outer, part);
	}
	if (plan->streams == NIL)
		reread_stream(&self, NULL, sink);
	foreach_ptr(Stream, stream, distinct_streams(plan))
		reread_stream(&self, stream, sink);
}

static void
put_in_input(TupleTableSlot *row, void *input)
{
	slot_getallattrs(row);
	query_input_put(input, row, row->tts_tupleDescriptor->natts * (int64) sizeof(Datum));
}

/*
 * Give the sink what the flow makes of its parents' former rows in their ranges, or else of their
 * present ones.  The caller acts for the flow.
 */
void
reread_parents(const Stage *stage, const FlowPlan *plan, bool are_former, RowSink sink)
{
	foreach_ptr(Stream, stream, distinct_streams(plan))
	{
		const Stage *parent = stage_parent(stage, stream->relid);
		QueryInput *input;

		if (parent == NULL || stream->mode == STREAM_CHANGES)
			continue;
		input = query_input_open(plan->query, stream->source, stream->number, sink);
		failed_rows_keep_out(stage, plan, input);
		(void) sink_drain(are_former ? parent->before : parent->after, input->desc,
						  (RowSink){put_in_input, input});
		query_input_close(input);
	}
}
