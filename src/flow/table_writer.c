/*
 * The way into a streaming table, for new rows and for replayed ones: through its expectations,
 * and then to be appended or applied by key.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "cdc/options.h"
#include "flow/table_writer.h"
#include "source/deletes.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/walk.h"
#include "write/target.h"

/* Defaults are filled in before the expectations, so that they see the row as it will be. */
static void
begin_append(TableWriter *table_writer, const Dataset *dataset, const char *flow_name,
			 CheckMode mode, Tally *tally)
{
	TupleDesc table = relation_columns(dataset->relid);
	List *names = NIL;
	Target *target;

	foreach_ptr(char, name, column_names(table))
	{
		if (!TupleDescAttr(table, column_index(table, name))->attgenerated)
			names = lappend(names, name);
	}
	target = target_create(dataset->relid, names, NIL, MATCH_IMAGE);
	table_writer->desc = target->desc;
	table_writer->checker = checker_begin(dataset, flow_name, table_writer->desc, mode, tally);
	if (table_writer->plan != NULL && omissions_may_come(table_writer->plan) &&
		checker_has_expectations(table_writer->checker))
	{
		int column = column_index(table_writer->desc, UNCHANGED_COLUMN);

		if (column >= 0 && TupleDescAttr(table_writer->desc, column)->atttypid == TEXTARRAYOID)
			table_writer->unchanged_column = column;
	}
	if (get_rel_relkind(dataset->relid) == RELKIND_PARTITIONED_TABLE)
		table_writer->router = router_begin(target, tally);
	else
		table_writer->writer = writer_open(dataset->relid, target->columns, tally);
}

static void
begin_apply(TableWriter *table_writer, const Dataset *dataset, List *flows, const char *flow_name,
			CheckMode mode, Tally *tally)
{
	const FlowPlan *own = table_writer->plan;
	TupleDesc result;

	if (own == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("flow \"%s\" of %s does not exist", flow_name, dataset->name),
				errhint("Define it again, or discard its quarantined rows."));
	result = query_result_desc(own->query);
	if (own->messages != NIL)
		table_writer->desc = options_message_desc(result);
	else
		table_writer->desc = options_source_desc(own->flow, result);
	table_writer->checker = checker_begin(dataset, flow_name, table_writer->desc, mode, tally);
	if (own->messages != NIL)
		table_writer->replicator = replicator_begin(
			dataset, list_length(flows), own, table_writer->desc, table_writer->checker, tally);
	else
		table_writer->applier =
			applier_begin(dataset, own->flow, table_writer->desc, table_writer->checker, tally);
}

/* flows lists all of the dataset's FlowPlans.  The caller acts as its owner. */
TableWriter *
table_writer_begin(const Dataset *dataset, List *flows, const char *flow_name, CheckMode mode,
				   Tally *tally)
{
	TableWriter *table_writer = palloc0(sizeof(TableWriter));

	table_writer->dataset = dataset;
	table_writer->plan = plan_find(flows, flow_name);
	table_writer->tally = tally;
	table_writer->unchanged_column = -1;
	if (dataset->kind == DATASET_KEYED)
		begin_apply(table_writer, dataset, flows, flow_name, mode, tally);
	else
		begin_append(table_writer, dataset, flow_name, mode, tally);
	return table_writer;
}

/*
 * The row has table writer->desc.  is_delete tells of a delete or tombstone that is being appended.
 * Returns false if an expectation removed the row.  Call in a short-lived memory context.
 */
bool
table_writer_put(TableWriter *table_writer, TupleTableSlot *row, bool is_delete)
{
	if (table_writer->applier != NULL)
		return applier_put(table_writer->applier, row);
	if (table_writer->replicator != NULL)
		return replicator_put_event(table_writer->replicator, row);
	if (table_writer->unchanged_column >= 0 &&
		!slot_attisnull(row, table_writer->unchanged_column + 1))
		checker_set_unchanged(table_writer->checker, row,
							  strings_from_array(row->tts_values[table_writer->unchanged_column]));
	if (!checker_passes(table_writer->checker, row, 1, is_delete))
		return false;
	if (table_writer->router != NULL)
		router_put(table_writer->router, row);
	else
		writer_insert(table_writer->writer, row);
	return true;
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
	TableWriter *table_writer = arg;
	bool is_delete = is_change_without_row(row, table_writer->delete_column);

	table_writer->tally->rows_in++;
	if (table_writer->omissions != NULL)
		row = omissions_mark(table_writer->omissions, row);
	(void) table_writer_put(table_writer, projection_apply(table_writer->casts, row), is_delete);
}

/* Returns the form of the flow's query that is to be run into the sink. */
Query *
table_writer_prepare_query(TableWriter *table_writer, const Query *query, RowSink *sink)
{
	Query *copy;

	if (table_writer->replicator != NULL)
		return replicator_prepare_query(table_writer->replicator, sink);
	copy = copyObjectImpl(query);
	table_writer->casts =
		projection_create(expressions_assign_by_name(query_result_desc(query), table_writer->desc,
													 table_writer->dataset->relid),
						  table_writer->desc);
	*sink = (RowSink){put_query_row, table_writer};
	table_writer->delete_column = -1;
	if (table_writer->applier == NULL && checker_has_expectations(table_writer->checker))
		table_writer->delete_column = deletes_show(copy);
	if (omissions_may_come(table_writer->plan))
		table_writer->omissions = omissions_begin(table_writer->dataset, table_writer->plan, copy);
	return copy;
}

/* The stream's MessageStream if its messages must be seen before they go through the query. */
static const MessageStream *
find_watched(const TableWriter *table_writer, const Stream *stream)
{
	const MessageStream *messages = messages_of_stream(table_writer->plan->messages, stream);

	if (messages == NULL ||
		(table_writer->replicator == NULL && messages->columns[ADDED_UNCHANGED] < 0))
		return NULL;
	return messages;
}

static void
watch(TableWriter *table_writer, QueryInput *input, Registry *registry, bool is_replay)
{
	const MessageStream *messages = find_watched(table_writer, input->stream);

	if (messages == NULL)
		return;
	if (table_writer->replicator != NULL)
		replicator_watch(table_writer->replicator, messages, input, registry, is_replay);
	else
		omissions_watch(table_writer->omissions, messages, input);
}

/*
 * Return an input for the rows of one of the flow's streams.  The registry is that of its messages'
 * schemas, or NULL.  Close the input before ending the table writer.
 */
QueryInput *
table_writer_open_input(TableWriter *table_writer, const SourceRoutine *source, int stream,
						Registry *registry, bool is_replay)
{
	RowSink sink;
	const Query *query = table_writer_prepare_query(table_writer, table_writer->plan->query, &sink);
	QueryInput *input = query_input_open(query, source, stream, sink);

	watch(table_writer, input, registry, is_replay);
	return input;
}

/*
 * Put the query's result for what is new in these SourceScans.  A table of messages is read last
 * and by itself, since whoever watches it must know which stream each result has come from.
 */
void
table_writer_read_streams(TableWriter *table_writer, List *scans)
{
	RowSink sink;
	const Query *query = table_writer_prepare_query(table_writer, table_writer->plan->query, &sink);
	StreamQuery *together = stream_query_begin(query, sink);
	List *watched = NIL;

	foreach_ptr(QueryInput, input, together->inputs)
	{
		if (input->stream->source->read == NULL ||
			find_watched(table_writer, input->stream) == NULL)
			continue;
		input->is_skipped = true;
		watched = lappend(watched, unconstify(Stream *, input->stream));
	}
	stream_query_read(together, scans);
	stream_query_end(together);
	foreach_ptr(Stream, stream, watched)
	{
		QueryInput *input = query_input_open(query, stream->source, stream->number, sink);

		watch(table_writer, input, NULL, false);
		stream_query_read(input->query, scans);
		query_input_close(input);
	}
}

void
table_writer_end(TableWriter *table_writer)
{
	if (table_writer->applier != NULL)
		applier_end(table_writer->applier);
	else if (table_writer->replicator != NULL)
		replicator_end(table_writer->replicator);
	else if (table_writer->router != NULL)
		router_end(table_writer->router);
	else
		writer_close(table_writer->writer);
	checker_end(table_writer->checker);
}
