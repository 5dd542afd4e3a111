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

#include "source/call/arguments.h"
#include "source/changes.h"
#include "source/standin.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/relation.h"

typedef struct VarMove
{
	const Stream *stream;
	int table_width;
	Index depth;
} VarMove;

static StreamRows *
add_standin(StandIns *standins, TupleDesc desc)
{
	StreamRows *standin = palloc0(sizeof(StreamRows));

	standin->name = psprintf("dlt_stream_%d", list_length(standins->all));
	standin->desc = desc;
	standin->rows = tuplestore_begin_heap(false, false, work_mem);
	standins->all = lappend(standins->all, standin);
	return standin;
}

static StreamRows *
standin_of_table(StandIns *standins, const Stream *stream, Cursor *cursor)
{
	bool is_changes = stream->mode == STREAM_CHANGES;
	StreamRows *new;

	foreach_ptr(StreamRows, standin, cursor ? standins->all : NIL)
	{
		if (standin->cursor == cursor && standin->is_changes == is_changes &&
			standin->has_old_rows == stream->has_old_rows)
			return standin;
	}
	new = add_standin(standins, CreateTupleDescCopy(relation_columns(stream->relid)));
	new->cursor = cursor;
	new->is_changes = is_changes;
	new->has_old_rows = stream->has_old_rows;
	if (is_changes)
		new->desc = changes_desc(new->desc);
	return new;
}

/* They start empty.  Without cursors, the streams of tables give nothing. */
StandIns *
standins_create(const Query *query, List *cursors, RowSink sink)
{
	StandIns *standins = palloc0(sizeof(StandIns));

	standins->query = query;
	standins->sink = sink;
	standins->streams = stream_find(copyObjectImpl(query), NULL);
	foreach_ptr(Stream, stream, standins->streams)
	{
		const RangeTblEntry *rte = rt_fetch(stream->table_index, stream->level->rtable);
		StreamRows *standin;

		if (stream_is_call(stream))
			standin = add_standin(standins, call_desc(rte));
		else
			standin = standin_of_table(standins, stream,
									   cursors ? cursor_of(cursors, stream->relid) : NULL);
		standins->of_streams = lappend(standins->of_streams, standin);
	}
	return standins;
}

/* That of one of the streams of files or of Kafka, counted from 0. */
StreamRows *
standin_of_call(const StandIns *standins, StreamMode mode, int number)
{
	foreach_ptr(Stream, stream, standins->streams)
	{
		if (stream->mode == mode && number-- == 0)
			return list_nth(standins->of_streams, foreach_current_index(stream));
	}
	elog(ERROR, "the query has too few streams");
	return NULL;
}

/* Give a row of changes_load() to each stream of CHANGES that reads the cursor and wants it. */
void
standins_put_change(const StandIns *standins, const Cursor *cursor, TupleTableSlot *row,
					ChangeKind kind)
{
	foreach_ptr(StreamRows, standin, standins->all)
	{
		if (standin->cursor == cursor && standin->is_changes &&
			(kind != CHANGE_UPDATE_OLD || standin->has_old_rows))
			tuplestore_puttupleslot(standin->rows, row);
	}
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

/* Without a stand-in, the stream reads its table. */
static void
bind_stream(const Stream *stream, const StreamRows *standin)
{
	RangeTblEntry *marker = rt_fetch(stream->marker_index, stream->level->rtable);
	RangeTblEntry *table = rt_fetch(stream->table_index, stream->level->rtable);

	/* For a call the two are one. */
	marker->rtekind = RTE_RESULT;
	marker->functions = NIL;
	marker->lateral = false;
	marker->eref->colnames = NIL;
	if (standin == NULL)
		return;

	rte_change_kind(table, RTE_NAMEDTUPLESTORE);
	table->enrname = standin->name;
	table->enrtuples = (double) tuplestore_tuple_count(standin->rows);
	table->eref->colnames = NIL;
	for (int i = 0; i < standin->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(standin->desc, i);

		table->eref->colnames =
			lappend(table->eref->colnames, makeString(NameStr(column->attname)));
		table->coltypes = lappend_oid(table->coltypes, column->atttypid);
		table->coltypmods = lappend_int(table->coltypmods, column->atttypmod);
		table->colcollations = lappend_oid(table->colcollations, column->attcollation);
	}
	if (standin->is_changes)
	{
		VarMove move = {stream, standin->desc->natts - CHANGE_COLUMNS, 0};

		(void) query_tree_walker(stream->level, move_vars, &move, 0);
	}
}

static bool
reads_table(const StreamRows *standin)
{
	return standin->cursor != NULL && !standin->is_changes && !standin->cursor->reader->started;
}

/* Run the query on the stand-ins' rows, and clear them; or else on the tables to be read whole. */
void
standins_run(const StandIns *standins, bool on_tables)
{
	QueryEnvironment *environment = create_queryEnv();
	bool has_rows = false;
	Query *bound;

	foreach_ptr(StreamRows, standin, standins->all)
	{
		query_name_rows(environment, standin->name, standin->rows, standin->desc);
		has_rows |= on_tables ? reads_table(standin) : tuplestore_tuple_count(standin->rows) > 0;
	}
	if (!has_rows)
		return;
	bound = copyObjectImpl(standins->query);
	foreach_ptr(Stream, stream, stream_find(bound, NULL))
	{
		const StreamRows *standin = list_nth(standins->of_streams, foreach_current_index(stream));

		bind_stream(stream, on_tables && reads_table(standin) ? NULL : standin);
	}
	(void) query_run(bound, environment, standins->sink);
	foreach_ptr(StreamRows, standin, standins->all)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(standin));

		/* Clearing it would keep the read pointer that each scan adds. */
		tuplestore_end(standin->rows);
		standin->rows = tuplestore_begin_heap(false, false, work_mem);
		MemoryContextSwitchTo(previous);
	}
}

void
standins_free(StandIns *standins)
{
	foreach_ptr(StreamRows, standin, standins->all)
		tuplestore_end(standin->rows);
}
