/*
 * Running a streaming query with ephemeral relations in the place of its streams.
 *
 * In a copy of the query, each stream is swapped for a named tuplestore of its new rows.  At a
 * flow's first run, a stream of a table is left to read the table itself.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/memutils.h"

#include "source/ephemeral.h"
#include "util/compat.h"

typedef struct VarMove
{
	const Stream *stream;
	int table_width;
	Index depth;
} VarMove;

/* Point the references to the columns that CHANGES adds at the end of the table's entry. */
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

/* Make a stream read the rows of its input or, if that is NULL, its table. */
static void
bind_stream(const Stream *stream, const QueryInput *input)
{
	RangeTblEntry *marker = rt_fetch(stream->marker_index, stream->level->rtable);
	RangeTblEntry *table = rt_fetch(stream->table_index, stream->level->rtable);

	/* For a call, the marker and the table are one entry. */
	marker->rtekind = RTE_RESULT;
	marker->functions = NIL;
	marker->lateral = false;
	marker->eref->colnames = NIL;
	if (input == NULL)
		return;

	rte_change_kind(table, RTE_NAMEDTUPLESTORE);
	table->enrname = input->name;
	table->enrtuples = (double) tuplestore_tuple_count(input->rows);
	table->eref->colnames = NIL;
	for (int i = 0; i < input->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(input->desc, i);

		table->eref->colnames =
			lappend(table->eref->colnames, makeString(NameStr(column->attname)));
		table->coltypes = lappend_oid(table->coltypes, column->atttypid);
		table->coltypmods = lappend_int(table->coltypmods, column->atttypmod);
		table->colcollations = lappend_oid(table->colcollations, column->attcollation);
	}
	if (stream->mode == STREAM_CHANGES)
	{
		VarMove move = {stream, input->desc->natts - CHANGE_COLUMNS, 0};

		(void) query_tree_walker(stream->level, move_vars, &move, 0);
	}
}

/*
 * Run the query on the rows in its inputs, and clear them.  With on_tables, run it instead on the
 * tables that are to be read whole.  Do nothing if there are no such rows or tables.
 */
void
ephemeral_run(const StreamQuery *self, bool on_tables)
{
	QueryEnvironment *environment;
	bool has_rows = false;
	Query *bound;

	foreach_ptr(QueryInput, input, self->inputs)
		has_rows |= on_tables ? input->reads_table : tuplestore_tuple_count(input->rows) > 0;
	if (!has_rows)
		return;
	environment = create_queryEnv();
	foreach_ptr(QueryInput, input, self->inputs)
		query_name_rows(environment, input->name, input->rows, input->desc);
	bound = copyObjectImpl(self->query);
	foreach_ptr(Stream, stream, stream_find(bound, NULL))
	{
		const QueryInput *input = list_nth(self->input_of_stream, foreach_current_index(stream));

		bind_stream(stream, on_tables && input->reads_table ? NULL : input);
	}
	if (self->environment != NULL)
		query_borrow_rows(bound, environment, self->environment);
	(void) query_run(bound, environment, self->sink);
	foreach_ptr(QueryInput, input, self->inputs)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(input));

		/* Clearing it would keep the read pointer that each scan adds. */
		tuplestore_end(input->rows);
		input->rows = tuplestore_begin_heap(false, false, work_mem);
		MemoryContextSwitchTo(previous);
	}
}

/* Copy a query so that each stream gives all that its source has now.  NULL if one cannot. */
Query *
ephemeral_unstream(const Query *query)
{
	Query *copy = copyObjectImpl(query);

	foreach_ptr(Stream, stream, stream_find(copy, NULL))
	{
		const RangeTblEntry *rte = rt_fetch(stream->marker_index, stream->level->rtable);

		if (stream->mode == STREAM_CHANGES ||
			(stream_is_call(stream) && stream->source->unstream_call == NULL))
			return NULL;
		if (stream_is_call(stream))
			stream->source->unstream_call(
				(FuncExpr *) linitial_node(RangeTblFunction, rte->functions)->funcexpr);
		else
			bind_stream(stream, NULL);
	}
	return copy;
}
