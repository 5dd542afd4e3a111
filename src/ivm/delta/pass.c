/*
 * One refresh of one view: its steps' deltas, and the queries that it runs.
 *
 * A step with state has its turn in the order of the plan.  Any other computes its delta when a
 * reader asks for it.  If it has just that reader, which needs each row once, the rows are streamed
 * and never stored; so a row can go from the log through joins into an aggregate without a copy.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "ivm/delta/pass.h"
#include "ivm/step/choice.h"
#include "ivm/step/planning.h"
#include "ivm/step/sql.h"
#include "util/relation.h"

/* Computing this many rows of a window for each that changes is still in proportion. */
#define WINDOW_ROWS_PER_CHANGE 100

/*
 * Return the step's stored delta, and apply its rule first if that has not been done.  The delta
 * may have rows that cancel, and that the step never had.
 */
Delta *
pass_delta(Pass *pass, const Step *step)
{
	MemoryContext previous;
	Delta *delta = pass->deltas[step->number];

	if (delta != NULL)
		return delta;

	previous = MemoryContextSwitchTo(GetMemoryChunkContext(pass->deltas));
	delta = pass->deltas[step->number] = delta_create(step->desc);
	if (pass->may_change[step->number])
		pass->apply_rule(pass, step, delta);
	pass->may_change[step->number] = !delta_is_empty(delta);
	MemoryContextSwitchTo(previous);
	return delta;
}

/* Let queries read a tuplestore of the step's by name. */
void
pass_name_rows(const Pass *pass, const Step *step, const char *kind, Tuplestorestate *rows,
			   TupleDesc desc)
{
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(pass->environment));

	planning_name_rows(pass->environment, sql_rows_name(kind, step), rows, desc);
	MemoryContextSwitchTo(previous);
}

/* A step's delta, for queries to read. */
Delta *
pass_named_delta(Pass *pass, const Step *step)
{
	Delta *delta = pass_delta(pass, step);

	if (!delta->is_named)
		pass_name_rows(pass, step, "delta", delta->rows, delta->desc);
	delta->is_named = true;
	return delta;
}

/* As pass_named_delta(), with few rows that cancel; and under nets_all_deltas, with none. */
Delta *
pass_netted_delta(Pass *pass, const Step *step)
{
	Delta *delta = pass_delta(pass, step);

	if (!delta->is_netted && delta->has_positives && delta->has_negatives)
	{
		if (pass->nets_all_deltas || step->is_single || delta_is_worth_netting(delta))
			delta_net(delta, step->desc);
		else
			pass->skipped_netting = true;
	}
	return pass_named_delta(pass, step);
}

/* Has the step's delta yet to be computed, for a single reader that may take it unnetted? */
bool
pass_can_stream(const Pass *pass, const Step *step)
{
	return pass->deltas[step->number] == NULL && step->reader_count == 1 && !pass->nets_all_deltas;
}

/*
 * Pass the step's delta to a sink of weighted rows, without storing it if that can be helped.  The
 * caller must not ask for that delta again, and the sink must ask for none.
 */
void
pass_stream(Pass *pass, const Step *step, RowSink sink)
{
	if (!pass->may_change[step->number])
		return;
	if (!pass_can_stream(pass, step) || !choice(true))
	{
		delta_read(pass_delta(pass, step), sink);
		return;
	}
	pass->skipped_netting = true;
	pass->apply_rule(pass, step, delta_create_streaming(step->desc, sink));
}

static void
pass_statement(const Pass *pass, Statement *statement)
{
	statement_run(pass->deltas != NULL ? pass->plan->statements : NULL, pass->environment,
				  statement);
}

/* Run a query, which may read the named deltas.  Returns how many rows it gave. */
uint64
pass_query(const Pass *pass, const char *sql, TupleDesc desc, RowSink sink)
{
	Statement statement = {sql, desc, sink};

	pass_statement(pass, &statement);
	return statement.rows;
}

/*
 * Run a query that looks up the rows of so many keys for a step.  If it reads a large source whole,
 * the refresh is partial; and if the keys are few beside its rows, the step is to blame.
 */
void
pass_run_lookup(Pass *pass, const Step *step, int64 keys, Statement *statement)
{
	statement->watches_scans = pass->deltas != NULL;
	pass_statement(pass, statement);
	if (!OidIsValid(statement->table_read_whole))
		return;
	if (statement->source_rows <= (double) keys * SCANNED_ROWS_PER_KEY)
		pass->table_read_whole = statement->table_read_whole;
	else
		pass_was_partial(
			pass, step,
			psprintf("it read all of %s; dlt.explain() names any index that would help",
					 relation_name(statement->table_read_whole)));
}

/*
 * Run a query that computes some of a step's rows again, and should read only theirs.  Returns how
 * many rows it read from sources.
 */
double
pass_lookup(Pass *pass, const Step *step, const char *sql, TupleDesc desc, RowSink sink)
{
	Statement statement = {sql, desc, sink};

	pass_run_lookup(pass, step, 0, &statement);
	return statement.source_rows;
}

/* Note that a step computed the window functions of so many rows, for so many changed ones. */
void
pass_note_windows(Pass *pass, const Step *step, int64 rows, int64 changes)
{
	if (rows <= Max(MANY_ROWS, pass->window_rows) || rows <= changes * WINDOW_ROWS_PER_CHANGE)
		return;
	pass->window_rows = rows;
	pass->window_step = step->number;
}

/* The refresh is partial if those rows are out of proportion also to what the view has written. */
void
pass_judge_windows(Pass *pass, int64 written)
{
	if (pass->window_rows > written * WINDOW_ROWS_PER_CHANGE)
		pass_was_partial(
			pass, list_nth(pass->plan->steps, pass->window_step),
			psprintf("the change reached " INT64_FORMAT " rows of its windows", pass->window_rows));
}

/* Note that a step's work was out of proportion to the change.  Only the first reason is kept. */
void
pass_was_partial(Pass *pass, const Step *step, const char *why)
{
	if (pass->why_partial == NULL)
		pass->why_partial = MemoryContextStrdup(
			GetMemoryChunkContext(pass->deltas),
			psprintf("step %d was recomputed, because %s", step->number + 1, why));
}

/* Free the stored deltas, which may have temporary files. */
void
pass_end(Pass *pass)
{
	for (int i = 0; i < list_length(pass->plan->steps); i++)
	{
		if (pass->deltas[i] != NULL)
			tuplestore_end(pass->deltas[i]->rows);
	}
}
