/*
 * Running a streaming query on what is new.
 *
 * A query that only filters and projects one stream is applied to each row as it comes.  Any other
 * is run on stand-ins, which hold the new rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"

#include "source/call/arguments.h"
#include "source/changes.h"
#include "source/kafka/call.h"
#include "source/read.h"
#include "source/standin.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/row.h"
#include "util/walk.h"

/* About what the processor's cache holds. */
#define PART_BYTES (512L * 1024)

#define START_OVER "To start over, refresh with full_refresh => true."
#define START_OVER_WITH_LOSS                                                                       \
	"To start over from the rows that are left, refresh with full_refresh => true and allow_loss => true."

typedef struct Reading
{
	StandIns *standins;
	bool goes_in_parts;

	/* The stand-in that is being filled, and how much of its log it holds. */
	StreamRows *standin;
	int64 batch_id;
	int64 bytes;
} Reading;

/* Where the rows of CHANGES of one table go. */
typedef struct ChangeRoute
{
	const StandIns *standins;
	const Cursor *cursor;
	const ChangeFilter *filter; /* or NULL */
} ChangeRoute;

typedef struct RowByRow
{
	ExprContext *context;
	ExprState *filter;
	ProjectionInfo *projection;
	bool is_copy; /* the result is the row's first columns as they are */
	RowSink sink;
} RowByRow;

struct QueryInput
{
	Reading *reading;
	StreamRows *standin;
	RowByRow *row_by_row; /* or NULL */
	FileLoader *loader;	  /* if it is for files that are being loaded */
	RowGate gate;		  /* or NULL */
	void *gate_arg;
};

bool
streams_have_news(List *cursors)
{
	foreach_ptr(Cursor, cursor, cursors)
	{
		if (!cursor->reader->started || cursor->backlog.ids != NIL)
			return true;
	}
	return false;
}

static bool
has_deletes(const Backlog *backlog)
{
	return backlog->counts.deletes > 0 || (backlog->marks & (MARK_TRUNCATED | MARK_REMOVED));
}

/* Has a row that was in the table before the backlog been changed or removed, or may it have? */
bool
stream_backlog_alters_rows(const Cursor *cursor)
{
	const Backlog *backlog = &cursor->backlog;

	return backlog->counts.updates > 0 || backlog->counts.purges > 0 || has_deletes(backlog) ||
		   (backlog->marks & MARK_LOST);
}

/*
 * Has the table lost rows that its streams have read, or are about to?  An update that stops the
 * flow does not count: the row is still there, and starting over is how a correction gets in.
 */
bool
stream_has_loss(const Cursor *cursor, List *streams)
{
	const Backlog *backlog = &cursor->backlog;

	if (cursor->reader->has_loss || backlog->counts.purges > 0)
		return true;
	if (!cursor->reader->started)
		return false;
	foreach_ptr(Stream, stream, streams)
	{
		if (stream->relid == cursor->relid && stream->mode != STREAM_INSERTS)
			return stream_backlog_alters_rows(cursor);
	}
	return has_deletes(backlog) || (backlog->marks & MARK_LOST);
}

static void
check_backlog(const Stream *stream, const Cursor *cursor)
{
	const Backlog *backlog = &cursor->backlog;
	const char *name = relation_name(stream->relid);
	bool is_changes = stream->mode == STREAM_CHANGES;

	if (cursor_is_newer_than_snapshot(cursor))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("cannot start to stream %s from a snapshot older than the definition", name),
				errhint("Commit the definition first, or use READ COMMITTED."));
	if (!cursor->reader->started)
		return;
	if ((backlog->marks & MARK_LOST) || backlog->lacks_new_rows ||
		(is_changes && (backlog->lacks_old_rows || (backlog->marks & MARK_REMOVED))))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("some changes of %s were not captured", name),
				errhint(START_OVER_WITH_LOSS));
	if (!is_changes && (backlog->marks & MARK_RESET))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot stream %s, which has been reset", name), errhint(START_OVER));
	if (stream->mode == STREAM_INSERTS && (backlog->counts.updates > 0 || has_deletes(backlog)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot stream %s, whose rows have been %s", name,
					   (backlog->marks & MARK_TRUNCATED) ? "truncated" :
					   has_deletes(backlog)				 ? "deleted" :
														   "updated"),
				errhint("To ignore such changes, read STREAM(%s, skip_changes => true); to follow "
						"them, read CHANGES(%s). %s",
						name, name, has_deletes(backlog) ? START_OVER_WITH_LOSS : START_OVER));
}

static bool
part_is_full(const Reading *reading, int64 bytes)
{
	return reading->goes_in_parts && bytes >= Min(PART_BYTES, work_mem * 512L);
}

/* Rows purged before a stream has started are rows that it had yet to read. */
static void
store_new_row(const Change *change, void *arg)
{
	Reading *reading = arg;

	if (change->batch->id != reading->batch_id)
	{
		if (part_is_full(reading, reading->bytes))
		{
			standins_run(reading->standins, false);
			reading->bytes = 0;
		}
		reading->batch_id = change->batch->id;
		reading->bytes += change->batch->bytes;
	}
	if (change->op == (reading->standin->cursor->reader->started ? OP_INSERT : OP_PURGE))
		tuplestore_puttupleslot(reading->standin->rows, change->row);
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
			tables += rte->rtekind == RTE_RELATION || call_of_entry(rte, READ_FILES) != NULL ||
					  call_of_entry(rte, READ_KAFKA) != NULL;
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

static void
project_row(TupleTableSlot *row, void *arg)
{
	RowByRow *self = arg;
	TupleTableSlot *result = self->projection->pi_state.resultslot;

	self->context->ecxt_scantuple = row;
	if (!ExecQualAndReset(self->filter, self->context))
		return;
	if (self->is_copy)
		row_store(result, row, result->tts_tupleDescriptor->natts);
	else
		(void) ExecProject(self->projection);
	self->sink.put(result, self->sink.arg);
}

static void
project_new_row(const Change *change, void *arg)
{
	if (change->op == OP_INSERT)
		project_row(change->row, arg);
}

/* The commonest streaming query needs no plan, and so no copy of its input. */
static RowByRow *
prepare_row_by_row(const StandIns *standins)
{
	Query *query = copyObjectImpl(standins->query);
	Node *filter = flatten_join_alias_vars(NULL, query, query->jointree->quals);
	Node *targets = flatten_join_alias_vars(NULL, query, (Node *) query->targetList);
	RowByRow *self = palloc(sizeof(RowByRow));

	self->context = CreateStandaloneExprContext();
	self->sink = standins->sink;
	self->filter = ExecInitQual(make_ands_implicit(expression_planner((Expr *) filter)), NULL);
	self->is_copy = targets_copy_row((List *) targets);
	self->projection = ExecBuildProjectionInfo(
		(List *) expression_planner((Expr *) targets), self->context,
		MakeSingleTupleTableSlot(query_result_desc(query), &TTSOpsVirtual), NULL, NULL);
	return self;
}

static void
read_table(Reading *reading, StreamRows *standin, RowByRow *row_by_row)
{
	Cursor *cursor = standin->cursor;

	reading->standin = standin;
	if (cursor->reader->started && row_by_row != NULL)
		cursor_read(cursor, project_new_row, row_by_row);
	else if (cursor->reader->started || cursor->backlog.counts.purges > 0)
		cursor_read(cursor, store_new_row, reading);
}

static void
route_change(TupleTableSlot *row, ChangeKind kind, void *arg)
{
	const ChangeRoute *route = arg;

	if (route->filter == NULL ||
		route->filter->passes(route->cursor, row, kind, route->filter->arg))
		standins_put_change(route->standins, route->cursor, row, kind);
}

/* Each table's changes are numbered once, however many streams read them. */
static void
read_changes(const StandIns *standins, const ChangeFilter *filter, bool whole_tables)
{
	List *cursors = NIL;

	foreach_ptr(StreamRows, standin, standins->all)
	{
		if (standin->is_changes)
			cursors = list_append_unique_ptr(cursors, standin->cursor);
	}

	/* A filter is a mirror's, whose keys may be in columns that no index shows to be unique. */
	foreach_ptr(Cursor, cursor, cursors)
		changes_load(cursor, whole_tables || !cursor->reader->started, filter == NULL, route_change,
					 &(ChangeRoute){standins, cursor, filter});
}

/* The row was made of so many bytes.  Call in a short-lived memory context. */
void
query_input_put(QueryInput *self, TupleTableSlot *row, int64 bytes)
{
	if (self->gate != NULL && !self->gate(row, self->gate_arg))
		return;
	if (self->row_by_row != NULL)
	{
		project_row(row, self->row_by_row);
		return;
	}
	tuplestore_puttupleslot(self->standin->rows, row);
	if (!part_is_full(self->reading, self->reading->bytes += bytes))
		return;
	standins_run(self->reading->standins, false);
	self->reading->bytes = 0;
}

static void
put_file_row(TupleTableSlot *row, void *arg)
{
	QueryInput *self = arg;

	query_input_put(self, row, self->loader->bytes);
	self->loader->bytes = 0;
}

static void
read_files(Reading *reading, NewFiles *new_files, RowByRow *row_by_row)
{
	foreach_ptr(FileLoader, loader, new_files->loaders)
	{
		QueryInput *query_input = palloc(sizeof(QueryInput));

		*query_input = (QueryInput){
			reading,
			standin_of_call(reading->standins, STREAM_FILES, foreach_current_index(loader)),
			row_by_row, loader};
		loader->sink = (RowSink){put_file_row, query_input};
		loader->sink_is_prompt = row_by_row != NULL;
	}
	new_files_load(new_files);
}

static void
read_streams(const Query *query, List *cursors, List *left_out, NewFiles *new_files,
			 const ChangeFilter *filter, RowSink sink)
{
	List *streams = stream_find(copyObjectImpl(query), NULL);
	Reading reading = {standins_create(query, cursors, sink), can_go_in_parts(query, streams)};
	RowByRow *row_by_row =
		is_row_by_row(query, streams) ? prepare_row_by_row(reading.standins) : NULL;

	foreach_ptr(Stream, stream, streams)
	{
		if (!stream_is_call(stream))
			check_backlog(stream, cursor_of(cursors, stream->relid));
	}
	read_changes(reading.standins, filter, false);
	foreach_ptr(StreamRows, standin, reading.standins->all)
	{
		if (standin->cursor == NULL || standin->is_changes)
			continue;

		/* A stand-in without a cursor gives nothing, even if its stream has yet to start. */
		if (list_member_oid(left_out, standin->cursor->relid))
			standin->cursor = NULL;
		else
			read_table(&reading, standin, row_by_row);
	}
	if (new_files != NULL)
		read_files(&reading, new_files, row_by_row);
	standins_run(reading.standins, false);
	standins_run(reading.standins, true);

	foreach_ptr(Cursor, cursor, cursors)
		cursor->reader->has_loss = stream_has_loss(cursor, streams);
	if (row_by_row != NULL)
		FreeExprContext(row_by_row->context, true);
	standins_free(reading.standins);
}

/*
 * Give the sink the query's result for the cursors' new rows, and for the files that have arrived,
 * if it reads any.  The filter may be NULL.  The caller then advances the cursors.
 */
void
streams_read(const Query *query, List *cursors, NewFiles *new_files, const ChangeFilter *filter,
			 RowSink sink)
{
	read_streams(query, cursors, NIL, new_files, filter, sink);
}

/* The same, but the caller goes on to read these tables itself, with query_input_put_new_rows(). */
void
streams_read_others(const Query *query, List *cursors, List *left_out, NewFiles *new_files,
					RowSink sink)
{
	read_streams(query, cursors, left_out, new_files, NULL, sink);
}

/* Give the sink the query's result for all present rows of the tables whose CHANGES it reads. */
void
streams_read_again(const Query *query, List *cursors, RowSink sink)
{
	StandIns *standins = standins_create(query, cursors, sink);

	read_changes(standins, NULL, true);
	standins_run(standins, false);
	standins_free(standins);
}

static QueryInput *
create_query_input(StandIns *standins, StreamRows *standin)
{
	QueryInput *self = palloc0(sizeof(QueryInput));

	self->reading = palloc(sizeof(Reading));
	*self->reading = (Reading){standins, can_go_in_parts(standins->query, standins->streams)};
	self->standin = standin;
	if (is_row_by_row(standins->query, standins->streams))
		self->row_by_row = prepare_row_by_row(standins);
	return self;
}

/*
 * Give the sink the query's result for rows of one of its streams of files or of Kafka, counted
 * from 0.  Its other streams have none.
 */
QueryInput *
query_input_open(const Query *query, StreamMode mode, int number, RowSink sink)
{
	StandIns *standins = standins_create(query, NIL, sink);

	return create_query_input(standins, standin_of_call(standins, mode, number));
}

/* The same for the rows of a table that the query reads with STREAM. */
QueryInput *
query_input_open_table(const Query *query, List *cursors, Oid relid, RowSink sink)
{
	StandIns *standins = standins_create(query, cursors, sink);

	foreach_ptr(StreamRows, standin, standins->all)
	{
		if (standin->cursor != NULL && standin->cursor->relid == relid && !standin->is_changes)
			return create_query_input(standins, standin);
	}
	elog(ERROR, "the query does not stream %s", relation_name(relid));
	return NULL;
}

void
query_input_set_gate(QueryInput *self, RowGate gate, void *arg)
{
	self->gate = gate;
	self->gate_arg = arg;
}

static void
put_table_row(TupleTableSlot *row, void *arg)
{
	QueryInput *self = arg;

	query_input_put(self, row, row->tts_tupleDescriptor->natts * (int64) sizeof(Datum));
}

/* As in store_new_row(), a stream that has not started takes the rows that were purged. */
static void
put_logged_row(const Change *change, void *arg)
{
	QueryInput *self = arg;

	if (change->op == (self->standin->cursor->reader->started ? OP_INSERT : OP_PURGE))
		put_table_row(change->row, self);
}

/* Put all that is new in the table of query_input_open_table(). */
void
query_input_put_new_rows(QueryInput *self)
{
	const Cursor *cursor = self->standin->cursor;
	TupleDesc desc = self->standin->desc;
	List *columns = NIL;

	if (cursor->reader->started || cursor->backlog.counts.purges > 0)
		cursor_read(cursor, put_logged_row, self);
	if (cursor->reader->started)
		return;
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		columns = lappend(columns, column->attisdropped ?
									   pstrdup("NULL") :
									   pstrdup(quote_identifier(NameStr(column->attname))));
	}
	(void) query_run_sql(
		psprintf("SELECT %s FROM %s", strings_join(columns, ", "), relation_name(cursor->relid)),
		NULL, (RowSink){put_table_row, self});
}

void
query_input_close(QueryInput *self)
{
	standins_run(self->reading->standins, false);
	if (self->row_by_row != NULL)
		FreeExprContext(self->row_by_row->context, true);
	standins_free(self->reading->standins);
}
