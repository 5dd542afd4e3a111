/*
 * Running a streaming query on what is new.
 *
 * A query that only filters and projects one stream is applied to each row as it comes.  Any other
 * is run on feeds, which hold the new rows.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "source/changes.h"
#include "source/feed.h"
#include "source/read.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/relation.h"
#include "util/walk.h"

/* About what the processor's cache holds. */
#define PART_BYTES (512L * 1024)

#define START_OVER "To start over, refresh with full_refresh => true."

typedef struct Reading
{
	Feeds *feeds;
	bool goes_in_parts;

	/* The feed that is being filled, and how much of its log it holds. */
	Feed *feed;
	int64 batch_id;
	int64 bytes;
} Reading;

/* Where one stream of files puts its rows. */
typedef struct FileFeeder
{
	const Reading *reading;
	Feed *feed;
	FileLoader *loader;
} FileFeeder;

typedef struct RowByRow
{
	ExprContext *context;
	ExprState *filter;
	ProjectionInfo *projection;
	RowSink sink;
} RowByRow;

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

/*
 * Has the table lost rows that its streams have read, or are about to?  A delete that stops the
 * flow does not count: the user has been told, and starting over is the way on.
 */
bool
stream_has_loss(const Cursor *cursor, List *streams)
{
	if (cursor->reader->has_loss || cursor->backlog.counts.purges > 0)
		return true;
	foreach_ptr(Stream, stream, streams)
	{
		if (stream->relid == cursor->relid && stream->mode == STREAM_SKIP_CHANGES &&
			cursor->reader->started && has_deletes(&cursor->backlog))
			return true;
	}
	return false;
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
				errmsg("some changes of %s were not captured", name), errhint(START_OVER));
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
						"them, read CHANGES(%s). " START_OVER,
						name, name));
}

static bool
part_is_full(const Reading *reading, int64 bytes)
{
	return reading->goes_in_parts && bytes >= Min(PART_BYTES, work_mem * 512L);
}

static void
store_file_row(TupleTableSlot *row, void *arg)
{
	FileFeeder *feeder = arg;

	tuplestore_puttupleslot(feeder->feed->rows, row);
	if (!part_is_full(feeder->reading, feeder->loader->bytes))
		return;
	feeds_run(feeder->reading->feeds, false);
	feeder->loader->bytes = 0;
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
			feeds_run(reading->feeds, false);
			reading->bytes = 0;
		}
		reading->batch_id = change->batch->id;
		reading->bytes += change->batch->bytes;
	}
	if (change->op == (reading->feed->cursor->reader->started ? OP_INSERT : OP_PURGE))
		tuplestore_puttupleslot(reading->feed->rows, change->row);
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
			tables += rte->rtekind == RTE_RELATION || file_call_function(rte) != NULL;
	}
	return tables == list_length(streams);
}

/* Does the query only filter and project one stream's new rows? */
static bool
is_row_by_row(const Query *query, List *streams)
{
	const Stream *stream = linitial(streams);

	/* A table's stream is three range table entries: the table, its marker and their join. */
	int entries = stream->mode == STREAM_FILES ? 1 : 3;

	return list_length(query->rtable) == VIEW_PLACEHOLDER_ENTRIES + entries &&
		   (stream->mode != STREAM_FILES ||
			!bms_is_member(0, query_columns_read(stream->level, stream->table_index))) &&
		   equal(stream->level, query) && stream->mode != STREAM_CHANGES && !query->hasSubLinks &&
		   !query->hasTargetSRFs && query->sortClause == NIL;
}

static void
project_row(TupleTableSlot *row, void *arg)
{
	RowByRow *self = arg;

	self->context->ecxt_scantuple = row;
	if (ExecQualAndReset(self->filter, self->context))
		self->sink.put(ExecProject(self->projection), self->sink.arg);
}

static void
project_new_row(const Change *change, void *arg)
{
	if (change->op == OP_INSERT)
		project_row(change->row, arg);
}

/* The commonest streaming query needs no plan, and so no copy of its input. */
static RowByRow *
prepare_row_by_row(const Feeds *feeds)
{
	Query *query = copyObjectImpl(feeds->query);
	Node *filter = flatten_join_alias_vars(NULL, query, query->jointree->quals);
	Node *targets = flatten_join_alias_vars(NULL, query, (Node *) query->targetList);
	RowByRow *self = palloc(sizeof(RowByRow));

	self->context = CreateStandaloneExprContext();
	self->sink = feeds->sink;
	self->filter = ExecInitQual(make_ands_implicit(expression_planner((Expr *) filter)), NULL);
	self->projection = ExecBuildProjectionInfo(
		(List *) expression_planner((Expr *) targets), self->context,
		MakeSingleTupleTableSlot(query_result_desc(query), &TTSOpsVirtual), NULL, NULL);
	return self;
}

static void
read_table(Reading *reading, Feed *feed, RowByRow *row_by_row)
{
	Cursor *cursor = feed->cursor;

	reading->feed = feed;
	if (feed->is_changes)
		changes_load(cursor, feed->table_desc, feed->rows);
	else if (cursor->reader->started && row_by_row != NULL)
		cursor_read(cursor, project_new_row, row_by_row);
	else if (cursor->reader->started || cursor->backlog.counts.purges > 0)
		cursor_read(cursor, store_new_row, reading);
}

static void
read_files(const Reading *reading, Arrivals *arrivals, RowByRow *row_by_row)
{
	foreach_ptr(FileLoader, loader, arrivals->loaders)
	{
		FileFeeder *feeder = palloc(sizeof(FileFeeder));

		*feeder = (FileFeeder){
			reading, list_nth(reading->feeds->of_files, foreach_current_index(loader)), loader};
		loader->sink =
			row_by_row ? (RowSink){project_row, row_by_row} : (RowSink){store_file_row, feeder};
		loader->sink_is_prompt = row_by_row != NULL;
	}
	arrivals_load(arrivals);
}

/*
 * Give the sink the query's result for the cursors' new rows, and for the files that have arrived,
 * if it reads any.  The caller then advances the cursors.
 */
void
streams_read(const Query *query, List *cursors, Arrivals *arrivals, RowSink sink)
{
	List *streams = stream_find(copyObjectImpl(query), NULL);
	Reading reading = {feeds_create(query, cursors, sink), can_go_in_parts(query, streams)};
	RowByRow *row_by_row = is_row_by_row(query, streams) ? prepare_row_by_row(reading.feeds) : NULL;

	foreach_ptr(Stream, stream, streams)
	{
		if (stream->mode != STREAM_FILES)
			check_backlog(stream, cursor_of(cursors, stream->relid));
	}
	foreach_ptr(Feed, feed, reading.feeds->all)
	{
		if (feed->cursor != NULL)
			read_table(&reading, feed, row_by_row);
	}
	if (arrivals != NULL)
		read_files(&reading, arrivals, row_by_row);
	feeds_run(reading.feeds, false);
	feeds_run(reading.feeds, true);

	foreach_ptr(Cursor, cursor, cursors)
		cursor->reader->has_loss = stream_has_loss(cursor, streams);
	if (row_by_row != NULL)
		FreeExprContext(row_by_row->context, true);
	feeds_free(reading.feeds);
}

/* Give the sink the query's result for one row of one of its streams of files, counted from 0. */
void
streams_read_file_row(const Query *query, int stream, TupleTableSlot *row, RowSink sink)
{
	Feeds *feeds = feeds_create(query, NIL, sink);

	tuplestore_puttupleslot(((Feed *) list_nth(feeds->of_files, stream))->rows, row);
	feeds_run(feeds, false);
	feeds_free(feeds);
}

/*
 * A copy of the query from which CHANGES' deletes can be told, with *column set to where
 * _change_type is, counted from 0; or to -1.  It is added at the end if it is within reach.
 */
Query *
streams_show_change_type(const Query *query, int *column)
{
	Query *copy = copyObjectImpl(query);
	TupleDesc desc = query_result_desc(copy);

	*column = column_index(desc, "_change_type");
	if (*column >= 0 && TupleDescAttr(desc, *column)->atttypid == TEXTOID)
		return copy;
	*column = -1;
	foreach_ptr(Stream, stream, stream_find(copy, NULL))
	{
		Var *var;

		if (stream->mode != STREAM_CHANGES || stream->level != copy)
			continue;
		var = makeVar(stream->marker_index, CHANGE_TYPE + 1, TEXTOID, -1, DEFAULT_COLLATION_OID, 0);
		copy->targetList = list_insert_nth(copy->targetList, desc->natts,
										   makeTargetEntry((Expr *) var, 0, "_change_type", false));
		foreach_node(TargetEntry, target, copy->targetList)
			target->resno = foreach_current_index(target) + 1;
		*column = desc->natts;
	}
	return copy;
}
