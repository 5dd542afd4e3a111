/*
 * Writing new and replayed rows to a streaming table.  They pass its expectations, and are then
 * appended or applied by key.  Or else they are added to its totals.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "cdc/options.h"
#include "flow/table_writer.h"
#include "pipeline/sharing.h"
#include "source/deletes.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/walk.h"
#include "write/target.h"

/* Defaults are filled in before the expectations, so that they see the row as it will be. */
static void
begin_append(TableWriter *self, const Dataset *dataset, const char *flow_name, CheckMode mode,
			 Tally *tally)
{
	Target *target = target_of_all_columns(dataset->relid);

	self->desc = target->desc;
	self->checker = checker_begin(dataset, flow_name, self->desc, mode, tally);
	if (self->plan != NULL && omissions_may_come(self->plan) &&
		checker_has_expectations(self->checker))
	{
		int column = column_index(self->desc, UNCHANGED_COLUMN);

		if (column >= 0 && TupleDescAttr(self->desc, column)->atttypid == TEXTARRAYOID)
			self->unchanged_column = column;
	}
	if (self->take != NULL)
		return;
	if (get_rel_relkind(dataset->relid) == RELKIND_PARTITIONED_TABLE)
		self->router = router_begin(target, tally);
	else
		self->writer = writer_open(dataset->relid, target->columns, tally);
}

static void
begin_apply(TableWriter *self, const Dataset *dataset, List *flows, const char *flow_name,
			CheckMode mode, Tally *tally)
{
	const FlowPlan *own = self->plan;
	TupleDesc result;

	if (own == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("flow \"%s\" of %s does not exist", flow_name, dataset->name),
				errhint("Define it again, or discard its quarantined rows."));
	result = query_result_desc(own->query);
	if (own->messages != NIL)
		self->desc = options_message_desc(result);
	else
		self->desc = options_source_desc(own->flow, result);
	self->checker = checker_begin(dataset, flow_name, self->desc, mode, tally);
	if (own->messages != NIL)
		self->replicator = replicator_begin(dataset, list_length(sharing_live_flows(flows)), own,
											self->desc, self->checker, tally);
	else
		self->applier = applier_begin(dataset, own->flow, self->desc, self->checker, tally);
}

static TableWriter *
create_table_writer(const Dataset *dataset, List *flows, const char *flow_name, Tally *tally)
{
	TableWriter *self = palloc0(sizeof(TableWriter));

	self->dataset = dataset;
	self->plan = plan_find(flows, flow_name);
	self->tally = tally;
	self->unchanged_column = -1;
	return self;
}

/* flows lists all of the dataset's FlowPlans.  The caller acts as its owner. */
TableWriter *
table_writer_begin(const Dataset *dataset, List *flows, const char *flow_name, CheckMode mode,
				   Tally *tally)
{
	TableWriter *self = create_table_writer(dataset, flows, flow_name, tally);

	if (dataset->kind == DATASET_KEYED)
		begin_apply(self, dataset, flows, flow_name, mode, tally);
	else if (dataset->kind == DATASET_TOTALS)
		self->adder = adder_begin(dataset, self->plan->flow, self->plan->totals, tally);
	else
		begin_append(self, dataset, flow_name, mode, tally);
	return self;
}

/* Like table_writer_begin() for a table that appends, but the rows go to take() and not to it. */
TableWriter *
table_writer_begin_diverted(const Dataset *dataset, List *flows, const char *flow_name,
							CheckMode mode, TakeRow take, void *arg)
{
	TableWriter *self = create_table_writer(dataset, flows, flow_name, palloc0(sizeof(Tally)));

	self->take = take;
	self->take_arg = arg;
	begin_append(self, dataset, flow_name, mode, self->tally);
	return self;
}

/*
 * Write a row of self->desc.  is_delete tells of a delete or tombstone that is being appended.
 * Returns false if an expectation removed the row.  Call in a short-lived memory context.
 */
bool
table_writer_put(TableWriter *self, TupleTableSlot *row, bool is_delete)
{
	bool passes;

	if (self->applier != NULL)
		return applier_put(self->applier, row);
	if (self->replicator != NULL)
		return replicator_put_event(self->replicator, row);
	if (self->unchanged_column >= 0 && !slot_attisnull(row, self->unchanged_column + 1))
		checker_set_unchanged(self->checker, row,
							  strings_from_array(row->tts_values[self->unchanged_column]));
	passes = checker_passes(self->checker, row, 1, is_delete);
	if (self->take != NULL)
		self->take(row, passes, self->take_arg);
	else if (passes && self->router != NULL)
		router_put(self->router, row);
	else if (passes)
		writer_insert(self->writer, row);
	return passes;
}

static bool
is_change_without_row(TupleTableSlot *row, int column)
{
	bool is_null = true;
	Datum value = column < 0 ? (Datum) 0 : slot_getattr(row, column + 1, &is_null);

	return !is_null && DatumGetBool(value);
}

static void
put_query_row(TupleTableSlot *row, void *arg)
{
	TableWriter *self = arg;
	bool is_delete = is_change_without_row(row, self->delete_column);

	self->tally->rows_in++;
	if (self->omissions != NULL)
		row = omissions_mark(self->omissions, row);
	if (self->adder != NULL)
		adder_put(self->adder, row, 1);
	else
		(void) table_writer_put(self, projection_apply(self->casts, row), is_delete);
}

/* Returns the form of the flow's query that is to be run into the sink. */
Query *
table_writer_prepare_query(TableWriter *self, const Query *query, RowSink *sink)
{
	Query *copy;

	if (self->replicator != NULL)
		return replicator_prepare_query(self->replicator, sink);
	copy = copyObjectImpl(query);
	if (self->adder == NULL)
		self->casts = projection_create(
			expressions_assign_by_name(query_result_desc(query), self->desc, self->dataset->relid),
			self->desc);
	*sink = (RowSink){put_query_row, self};
	self->delete_column = -1;
	if (self->applier == NULL && self->adder == NULL && checker_has_expectations(self->checker))
		self->delete_column = deletes_show(copy);
	if (omissions_may_come(self->plan))
		self->omissions = omissions_begin(self->dataset, self->plan, copy);
	return copy;
}

/* The stream's MessageStream if its messages must be seen before they go through the query. */
static const MessageStream *
find_watched(const TableWriter *self, const Stream *stream)
{
	const MessageStream *messages = messages_of_stream(self->plan->messages, stream);

	if (messages == NULL || (self->replicator == NULL && messages->columns[ADDED_UNCHANGED] < 0))
		return NULL;
	return messages;
}

static void
watch(TableWriter *self, QueryInput *input, Registry *registry, bool is_replay)
{
	const MessageStream *messages = find_watched(self, input->stream);

	if (messages == NULL)
		return;
	if (self->replicator != NULL)
		replicator_watch(self->replicator, messages, input, registry, is_replay);
	else
		omissions_watch(self->omissions, messages, input);
}

/* Call for an input of the prepared query, before any row is put in it. */
void
table_writer_watch(TableWriter *self, QueryInput *input)
{
	watch(self, input, NULL, false);
}

/*
 * Return an input for the rows of one of the flow's streams.  The registry is that of its messages'
 * schemas, or NULL.  Close the input before ending the table writer.
 */
QueryInput *
table_writer_open_input(TableWriter *self, const SourceRoutine *source, int stream,
						Registry *registry, bool is_replay)
{
	RowSink sink;
	const Query *query = table_writer_prepare_query(self, self->plan->query, &sink);
	QueryInput *input = query_input_open(query, source, stream, sink);

	watch(self, input, registry, is_replay);
	return input;
}

/*
 * Put the query's result for what is new in these SourceScans.  A table of messages is read last
 * and by itself, since whoever watches it must know which stream each result has come from.
 */
void
table_writer_read_streams(TableWriter *self, List *scans)
{
	RowSink sink;
	const Query *query = table_writer_prepare_query(self, self->plan->query, &sink);
	StreamQuery *together = stream_query_begin(query, sink);
	List *watched = NIL;

	foreach_ptr(QueryInput, input, together->inputs)
	{
		if (input->stream->source->read == NULL || find_watched(self, input->stream) == NULL)
			continue;
		input->is_skipped = true;
		watched = lappend(watched, unconstify(Stream *, input->stream));
	}
	stream_query_read(together, scans);
	stream_query_end(together);
	foreach_ptr(Stream, stream, watched)
	{
		QueryInput *input = query_input_open(query, stream->source, stream->number, sink);

		table_writer_watch(self, input);
		stream_query_read(input->query, scans);
		query_input_close(input);
	}
}

void
table_writer_end(TableWriter *self)
{
	if (self->adder != NULL)
	{
		(void) adder_end(self->adder);
		return;
	}
	if (self->applier != NULL)
		applier_end(self->applier);
	else if (self->replicator != NULL)
		replicator_end(self->replicator);
	else if (self->router != NULL)
		router_end(self->router);
	else if (self->writer != NULL)
		writer_close(self->writer);
	checker_end(self->checker);
}
