/*
 * Running a streaming query on what is new.
 *
 * In a copy of the query, each stream's table is swapped for a tuplestore of its new rows.  A
 * stream that has not started is left to read the table itself.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "source/changes.h"
#include "source/read.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/relation.h"
#include "util/walk.h"

/* About what the processor's cache holds. */
#define PART_BYTES (512L * 1024)

#define START_OVER "To start over, refresh with full_refresh => true."

/* The rows that stand in for one table, for all the streams that read it in one way. */
typedef struct Feed
{
	Cursor *cursor;
	bool is_changes;
	char *name;
	TupleDesc table_desc;
	TupleDesc desc;
	Tuplestorestate *rows;
} Feed;

typedef struct Reading
{
	const Query *query;
	List *feeds;
	RowSink sink;
	bool goes_in_parts;

	/* The feed that is being filled, and how much of its log it holds. */
	Feed *feed;
	int64 batch_id;
	int64 bytes;
} Reading;

typedef struct RowByRow
{
	ExprContext *context;
	ExprState *filter;
	ProjectionInfo *projection;
	RowSink sink;
} RowByRow;

typedef struct VarMove
{
	const Stream *stream;
	int table_width;
	Index depth;
} VarMove;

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

static Feed *
find_feed(List *feeds, const Stream *stream)
{
	foreach_ptr(Feed, feed, feeds)
	{
		if (feed->cursor->relid == stream->relid &&
			feed->is_changes == (stream->mode == STREAM_CHANGES))
			return feed;
	}
	return NULL;
}

static Feed *
create_feed(const Stream *stream, Cursor *cursor, int number)
{
	Feed *feed = palloc0(sizeof(Feed));

	feed->cursor = cursor;
	feed->is_changes = stream->mode == STREAM_CHANGES;
	feed->name = psprintf("dlt_stream_%d", number);
	feed->table_desc = CreateTupleDescCopy(relation_columns(stream->relid));
	feed->desc = feed->is_changes ? changes_desc(feed->table_desc) : feed->table_desc;
	feed->rows = tuplestore_begin_heap(false, false, work_mem);
	return feed;
}

/* The marker's columns are now the last ones of the table's entry. */
static bool
move_vars(Node *node, VarMove *move)
{
	Var *var = (Var *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		move->depth++;
		(void) query_tree_walker((Query *) node, move_vars, move, 0);
		move->depth--;
		return false;
	}
	if (IsA(node, Var) && var->varlevelsup == move->depth &&
		var->varno == move->stream->marker_index)
	{
		var->varno = move->stream->table_index;
		var->varattno += move->table_width;
	}
	return expression_tree_walker(node, move_vars, move);
}

/* Without a feed, the stream reads its table. */
static void
bind_stream(const Stream *stream, const Feed *feed)
{
	RangeTblEntry *marker = rt_fetch(stream->marker_index, stream->level->rtable);
	RangeTblEntry *table = rt_fetch(stream->table_index, stream->level->rtable);

	marker->rtekind = RTE_RESULT;
	marker->functions = NIL;
	marker->lateral = false;
	marker->eref->colnames = NIL;
	if (feed == NULL)
		return;

	rte_change_kind(table, RTE_NAMEDTUPLESTORE);
	table->enrname = feed->name;
	table->enrtuples = (double) tuplestore_tuple_count(feed->rows);
	table->eref->colnames = NIL;
	for (int i = 0; i < feed->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(feed->desc, i);

		table->eref->colnames =
			lappend(table->eref->colnames, makeString(NameStr(column->attname)));
		table->coltypes = lappend_oid(table->coltypes, column->atttypid);
		table->coltypmods = lappend_int(table->coltypmods, column->atttypmod);
		table->colcollations = lappend_oid(table->colcollations, column->attcollation);
	}
	if (feed->is_changes)
	{
		VarMove move = {stream, feed->desc->natts - CHANGE_COLUMNS, 0};

		(void) query_tree_walker(stream->level, move_vars, &move, 0);
	}
}

static bool
reads_table(const Feed *feed)
{
	return !feed->is_changes && !feed->cursor->reader->started;
}

/* Run the query on the feeds' rows, and clear them; or else on the tables to be read whole. */
static void
run_pass(const Reading *reading, bool on_tables)
{
	QueryEnvironment *environment = create_queryEnv();
	bool has_rows = false;
	Query *bound;

	foreach_ptr(Feed, feed, reading->feeds)
	{
		query_name_rows(environment, feed->name, feed->rows, feed->desc);
		has_rows |= on_tables ? reads_table(feed) : tuplestore_tuple_count(feed->rows) > 0;
	}
	if (!has_rows)
		return;
	bound = copyObjectImpl(reading->query);
	foreach_ptr(Stream, stream, stream_find(bound, NULL))
	{
		Feed *feed = find_feed(reading->feeds, stream);

		bind_stream(stream, on_tables && reads_table(feed) ? NULL : feed);
	}
	(void) query_run(bound, environment, reading->sink);
	foreach_ptr(Feed, feed, reading->feeds)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(feed));

		/* Clearing it would keep the read pointer that each scan adds. */
		tuplestore_end(feed->rows);
		feed->rows = tuplestore_begin_heap(false, false, work_mem);
		MemoryContextSwitchTo(previous);
	}
}

/* Rows purged before a stream has started are rows that it had yet to read. */
static void
store_new_row(const Change *change, void *arg)
{
	Reading *reading = arg;

	if (change->batch->id != reading->batch_id)
	{
		if (reading->goes_in_parts && reading->bytes >= Min(PART_BYTES, work_mem * 512L))
		{
			run_pass(reading, false);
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
			tables += rte->rtekind == RTE_RELATION;
	}
	return tables == list_length(streams);
}

/* Does the query only filter and project one stream's new rows? */
static bool
is_row_by_row(const Query *query, List *streams)
{
	const Stream *stream = linitial(streams);

	/* A stream is three range table entries: its table, its marker and their join. */
	return list_length(query->rtable) == VIEW_PLACEHOLDER_ENTRIES + 3 &&
		   equal(stream->level, query) && stream->mode != STREAM_CHANGES && !query->hasSubLinks &&
		   !query->hasTargetSRFs && query->sortClause == NIL;
}

static void
project_new_row(const Change *change, void *arg)
{
	RowByRow *self = arg;

	if (change->op != OP_INSERT)
		return;
	self->context->ecxt_scantuple = change->row;
	if (ExecQualAndReset(self->filter, self->context))
		self->sink.put(ExecProject(self->projection), self->sink.arg);
}

/* The commonest streaming query needs no plan, and so no copy of its input. */
static void
read_row_by_row(Query *query, const Cursor *cursor, RowSink sink)
{
	Node *filter = flatten_join_alias_vars(NULL, query, query->jointree->quals);
	Node *targets = flatten_join_alias_vars(NULL, query, (Node *) query->targetList);
	RowByRow self = {CreateStandaloneExprContext(), .sink = sink};

	self.filter = ExecInitQual(make_ands_implicit(expression_planner((Expr *) filter)), NULL);
	self.projection = ExecBuildProjectionInfo(
		(List *) expression_planner((Expr *) targets), self.context,
		MakeSingleTupleTableSlot(query_result_desc(query), &TTSOpsVirtual), NULL, NULL);
	cursor_read(cursor, project_new_row, &self);
	FreeExprContext(self.context, true);
}

/* Give the sink the query's result for the cursors' new rows.  The caller then advances them. */
void
streams_read(const Query *query, List *cursors, RowSink sink)
{
	List *streams = stream_find(copyObjectImpl(query), NULL);
	Reading reading = {query, NIL, sink, can_go_in_parts(query, streams)};

	foreach_ptr(Stream, stream, streams)
	{
		Cursor *cursor = cursor_of(cursors, stream->relid);

		check_backlog(stream, cursor);
		if (find_feed(reading.feeds, stream) == NULL)
			reading.feeds =
				lappend(reading.feeds, create_feed(stream, cursor, list_length(reading.feeds)));
	}
	foreach_ptr(Feed, feed, reading.feeds)
	{
		reading.feed = feed;
		if (feed->is_changes)
			changes_load(feed->cursor, feed->table_desc, feed->rows);
		else if (feed->cursor->reader->started && is_row_by_row(query, streams))
			read_row_by_row(copyObjectImpl(query), feed->cursor, sink);
		else if (feed->cursor->reader->started || feed->cursor->backlog.counts.purges > 0)
			cursor_read(feed->cursor, store_new_row, &reading);
	}
	run_pass(&reading, false);
	run_pass(&reading, true);

	foreach_ptr(Feed, feed, reading.feeds)
	{
		tuplestore_end(feed->rows);
		feed->cursor->reader->has_loss = stream_has_loss(feed->cursor, streams);
	}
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
