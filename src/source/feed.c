/*
 * The rows that stand in for a query's streams.
 *
 * In a copy of the query, each stream is swapped for a tuplestore of its new rows.  A stream of a
 * table that has not started is left to read the table itself.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/memutils.h"

#include "source/changes.h"
#include "source/feed.h"
#include "source/files/call.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/relation.h"

typedef struct VarMove
{
	const Stream *stream;
	int table_width;
	Index depth;
} VarMove;

static Feed *
add_feed(Feeds *feeds, TupleDesc desc)
{
	Feed *feed = palloc0(sizeof(Feed));

	feed->name = psprintf("dlt_stream_%d", list_length(feeds->all));
	feed->desc = feed->table_desc = desc;
	feed->rows = tuplestore_begin_heap(false, false, work_mem);
	feeds->all = lappend(feeds->all, feed);
	return feed;
}

static Feed *
feed_of_table(Feeds *feeds, const Stream *stream, Cursor *cursor)
{
	bool is_changes = stream->mode == STREAM_CHANGES;
	Feed *new;

	foreach_ptr(Feed, feed, cursor ? feeds->all : NIL)
	{
		if (feed->cursor == cursor && feed->is_changes == is_changes)
			return feed;
	}
	new = add_feed(feeds, CreateTupleDescCopy(relation_columns(stream->relid)));
	new->cursor = cursor;
	new->is_changes = is_changes;
	new->desc = is_changes ? changes_desc(new->table_desc) : new->desc;
	return new;
}

/* They start empty.  Without cursors, the streams of tables give nothing. */
Feeds *
feeds_create(const Query *query, List *cursors, RowSink sink)
{
	Feeds *feeds = palloc0(sizeof(Feeds));

	feeds->query = query;
	feeds->sink = sink;
	foreach_ptr(Stream, stream, stream_find(copyObjectImpl(query), NULL))
	{
		const RangeTblEntry *rte = rt_fetch(stream->table_index, stream->level->rtable);
		Feed *feed;

		if (stream->mode == STREAM_FILES)
			feeds->of_files =
				lappend(feeds->of_files, feed = add_feed(feeds, file_call_of_entry(rte)->desc));
		else
			feed = feed_of_table(feeds, stream, cursors ? cursor_of(cursors, stream->relid) : NULL);
		feeds->of_streams = lappend(feeds->of_streams, feed);
	}
	return feeds;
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

	/* For files the two are one. */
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
	return feed->cursor != NULL && !feed->is_changes && !feed->cursor->reader->started;
}

/* Run the query on the feeds' rows, and clear them; or else on the tables to be read whole. */
void
feeds_run(const Feeds *feeds, bool on_tables)
{
	QueryEnvironment *environment = create_queryEnv();
	bool has_rows = false;
	Query *bound;

	foreach_ptr(Feed, feed, feeds->all)
	{
		query_name_rows(environment, feed->name, feed->rows, feed->desc);
		has_rows |= on_tables ? reads_table(feed) : tuplestore_tuple_count(feed->rows) > 0;
	}
	if (!has_rows)
		return;
	bound = copyObjectImpl(feeds->query);
	foreach_ptr(Stream, stream, stream_find(bound, NULL))
	{
		const Feed *feed = list_nth(feeds->of_streams, foreach_current_index(stream));

		bind_stream(stream, on_tables && reads_table(feed) ? NULL : feed);
	}
	(void) query_run(bound, environment, feeds->sink);
	foreach_ptr(Feed, feed, feeds->all)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(feed));

		/* Clearing it would keep the read pointer that each scan adds. */
		tuplestore_end(feed->rows);
		feed->rows = tuplestore_begin_heap(false, false, work_mem);
		MemoryContextSwitchTo(previous);
	}
}

void
feeds_free(Feeds *feeds)
{
	foreach_ptr(Feed, feed, feeds->all)
		tuplestore_end(feed->rows);
}
