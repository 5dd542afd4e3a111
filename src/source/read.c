/*
 * Running a streaming query on what is new.
 *
 * The sources put their new rows in the query's inputs.  A query that only filters and projects one
 * stream is applied to each row as it comes.  Any other is run on ephemeral relations that hold the
 * rows, a part at a time where that pays.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"

#include "source/call/arguments.h"
#include "source/ephemeral.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/row.h"
#include "util/walk.h"

/* About what the processor's cache holds. */
#define PART_BYTES (512L * 1024)

typedef struct RowByRow
{
	ExprContext *context;
	ExprState *filter;
	ProjectionInfo *projection;
	bool is_copy; /* the result is the row's first columns as they are */
} RowByRow;

/* Where the rows of CHANGES of one table go. */
typedef struct ChangeRoute
{
	const StreamQuery *query;
	const Cursor *cursor;
} ChangeRoute;

/* Return the input for a stream, and add it if no earlier stream has the same rows. */
static QueryInput *
add_input(StreamQuery *self, const Stream *stream)
{
	QueryInput *new;

	foreach_ptr(QueryInput, input, self->inputs)
	{
		if (input->stream->source == stream->source && input->stream->number == stream->number)
		{
			input->quarantines &= stream->quarantines;
			return input;
		}
	}
	new = palloc(sizeof(QueryInput));
	*new = (QueryInput){self, stream, .quarantines = stream->quarantines};
	if (stream_is_call(stream))
		new->desc = call_desc(rt_fetch(stream->table_index, stream->level->rtable));
	else
		new->desc = CreateTupleDescCopy(relation_columns(stream->relid));
	if (stream->mode == STREAM_CHANGES)
		new->desc = changes_desc(new->desc);
	new->name = psprintf("dlt_stream_%d", list_length(self->inputs));
	new->rows = tuplestore_begin_heap(false, false, work_mem);
	self->inputs = lappend(self->inputs, new);
	return new;
}

static StreamQuery *
create_stream_query(const Query *query)
{
	StreamQuery *self = palloc0(sizeof(StreamQuery));

	self->query = query;
	self->streams = stream_find(copyObjectImpl(query), NULL);
	foreach_ptr(Stream, stream, self->streams)
		self->input_of_stream = lappend(self->input_of_stream, add_input(self, stream));
	return self;
}

/*
 * Running the query on a part at a time keeps its rows out of temporary files.  That does not pay
 * if it would read another table each time.
 */
static bool
can_go_in_parts(const Query *query, List *streams)
{
	int tables = 0;

	foreach_node(Query, level, query_levels(copyObjectImpl(query)))
	{
		if (level->sortClause != NIL)
			return false;
		foreach_node(RangeTblEntry, rte, level->rtable)
			tables += rte->rtekind == RTE_RELATION || sources_find_by_entry(rte) != NULL;
	}
	return tables == list_length(streams);
}

/* Does the query only filter and project one stream's new rows? */
static bool
is_row_by_row(const Query *query, List *streams)
{
	const Stream *stream = linitial(streams);

	/* A table's stream is three range table entries: the table, its marker and their join. */
	int entries = stream_is_call(stream) ? 1 : 3;

	return list_length(query->rtable) == VIEW_PLACEHOLDER_ENTRIES + entries &&
		   (!stream_is_call(stream) ||
			!bms_is_member(0, query_columns_read(stream->level, stream->table_index))) &&
		   equal(stream->level, query) && stream->mode != STREAM_CHANGES && !query->hasSubLinks &&
		   !query->hasTargetSRFs && query->sortClause == NIL;
}

/* The commonest streaming query needs no plan, and so no copy of its input. */
static RowByRow *
prepare_row_by_row(const Query *original)
{
	Query *query = copyObjectImpl(original);
	Node *filter = flatten_join_alias_vars(NULL, query, query->jointree->quals);
	Node *targets = flatten_join_alias_vars(NULL, query, (Node *) query->targetList);
	RowByRow *self = palloc(sizeof(RowByRow));

	self->context = CreateStandaloneExprContext();
	self->filter = ExecInitQual(make_ands_implicit(expression_planner((Expr *) filter)), NULL);
	self->is_copy = targets_copy_row((List *) targets);
	self->projection = ExecBuildProjectionInfo(
		(List *) expression_planner((Expr *) targets), self->context,
		MakeSingleTupleTableSlot(query_result_desc(query), &TTSOpsVirtual), NULL, NULL);
	return self;
}

/* Begin a run whose results go to the sink.  Its inputs start empty. */
StreamQuery *
stream_query_begin(const Query *query, RowSink sink)
{
	StreamQuery *self = create_stream_query(query);

	self->sink = sink;
	self->goes_in_parts = can_go_in_parts(query, self->streams);
	if (is_row_by_row(query, self->streams))
		self->row_by_row = prepare_row_by_row(query);
	return self;
}

/* Begin collecting whole new rows in the inputs' tuplestores, for the caller to take from there. */
StreamQuery *
stream_query_begin_spool(const Query *query)
{
	StreamQuery *self = create_stream_query(query);

	self->is_spool = true;
	return self;
}

/* The input of the source's stream that has this number. */
QueryInput *
stream_query_input(const StreamQuery *self, const SourceRoutine *source, int number)
{
	foreach_ptr(QueryInput, input, self->inputs)
	{
		if (input->stream->source == source && input->stream->number == number)
			return input;
	}
	elog(ERROR, "the query has no stream %d of source \"%s\"", number, source->name);
	return NULL;
}

/* Give a row of changes_load() to each input of CHANGES of that table that wants it. */
void
stream_query_put_change(const StreamQuery *self, Oid relid, TupleTableSlot *row, ChangeKind kind)
{
	foreach_ptr(QueryInput, input, self->inputs)
	{
		const Stream *stream = input->stream;

		if (stream->relid == relid && stream->mode == STREAM_CHANGES &&
			(kind != CHANGE_UPDATE_OLD || stream->has_old_rows))
			tuplestore_puttupleslot(input->rows, row);
	}
}

static void
route_change(TupleTableSlot *row, ChangeKind kind, void *arg)
{
	const ChangeRoute *route = arg;
	const ChangeFilter *filter = route->query->filter;

	if (filter == NULL || filter->passes(route->cursor, row, kind, filter->arg))
		stream_query_put_change(route->query, route->cursor->relid, row, kind);
}

/*
 * Fill the inputs of CHANGES from the cursors' backlogs or, with whole_tables, with all the present
 * rows.  Each table's changes are numbered once, however many streams read them.
 */
void
stream_query_read_changes(const StreamQuery *self, List *cursors, bool whole_tables)
{
	List *wanted = NIL;

	foreach_ptr(QueryInput, input, self->inputs)
	{
		if (input->stream->mode == STREAM_CHANGES && !input->is_skipped)
			wanted = list_append_unique_ptr(wanted, cursor_of(cursors, input->stream->relid));
	}

	/* A filter is a mirror's, whose keys may be in columns that no index shows to be unique. */
	foreach_ptr(Cursor, cursor, wanted)
		changes_load(cursor, whole_tables || !cursor->reader->started, self->filter == NULL,
					 route_change, &(ChangeRoute){self, cursor});
}

/* Have each SourceScan put its new rows in the inputs, unless all of its inputs are skipped. */
void
stream_query_read(StreamQuery *self, List *scans)
{
	foreach_ptr(SourceScan, scan, scans)
	{
		const SourceRoutine *source = scan->plan->routine;
		bool is_wanted = false;

		foreach_ptr(QueryInput, input, self->inputs)
			is_wanted |= input->stream->source == source && !input->is_skipped;
		if (is_wanted && source->read != NULL)
			source->read(scan, self);
	}
}

/* Run the query on all that is left, and free the inputs. */
void
stream_query_end(StreamQuery *self)
{
	if (!self->is_spool)
	{
		ephemeral_run(self, false);
		ephemeral_run(self, true);
	}
	if (self->row_by_row != NULL)
		FreeExprContext(self->row_by_row->context, true);
	foreach_ptr(QueryInput, input, self->inputs)
		tuplestore_end(input->rows);
}

/* Begin a run in which only one of the query's streams has rows, and return its input. */
QueryInput *
query_input_open(const Query *query, const SourceRoutine *source, int number, RowSink sink)
{
	StreamQuery *self = stream_query_begin(query, sink);
	QueryInput *own = stream_query_input(self, source, number);

	foreach_ptr(QueryInput, input, self->inputs)
		input->is_skipped = input != own;
	return own;
}

void
query_input_set_gate(QueryInput *self, RowGate gate, void *arg)
{
	self->gate = gate;
	self->gate_arg = arg;
}

static inline void
project_row(const RowByRow *self, TupleTableSlot *row, RowSink sink)
{
	TupleTableSlot *result = self->projection->pi_state.resultslot;

	self->context->ecxt_scantuple = row;
	if (!ExecQualAndReset(self->filter, self->context))
		return;
	if (self->is_copy)
		row_store(result, row, result->tts_tupleDescriptor->natts);
	else
		(void) ExecProject(self->projection);
	sink.put(result, sink.arg);
}

/*
 * Put a row that was made of about so many bytes.  This may run the query, and so call the sink.
 * Call in a short-lived memory context.
 */
void
query_input_put(QueryInput *self, TupleTableSlot *row, int64 bytes)
{
	StreamQuery *query = self->query;

	Assert(!self->is_skipped);
	if (self->gate != NULL && !self->gate(row, self->gate_arg))
		return;
	if (query->row_by_row != NULL)
	{
		project_row(query->row_by_row, row, query->sink);
		return;
	}
	tuplestore_puttupleslot(self->rows, row);
	query->bytes += bytes;
	if (query->goes_in_parts && query->bytes >= Min(PART_BYTES, work_mem * 512L))
	{
		ephemeral_run(query, false);
		query->bytes = 0;
	}
}

/* End the run that query_input_open() began. */
void
query_input_close(QueryInput *self)
{
	stream_query_end(self->query);
}
