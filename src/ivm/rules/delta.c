/*
 * Deltas, and the pass over a view's steps that they belong to.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "ivm/rules/delta.h"
#include "ivm/step/planning.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/relation.h"

/* Netting costs more than most joins.  It pays when at most this share of the rows are distinct. */
#define DISTINCT_SHARE 0.85

Delta *
delta_create(TupleDesc desc)
{
	Delta *delta = palloc0(sizeof(Delta));

	delta->desc = weighted_desc(desc);
	delta->rows = tuplestore_begin_heap(false, false, work_mem);
	delta->slot = MakeSingleTupleTableSlot(delta->desc, &TTSOpsVirtual);
	initHyperLogLog(&delta->distinct, 9);
	return delta;
}

static void
put_weighted(TupleTableSlot *row, void *arg)
{
	Delta *delta = arg;

	if (row_weight(row) < 0)
		delta->has_negatives = true;
	else
		delta->has_positives = true;
	tuplestore_puttupleslot(delta->rows, row);
	addHyperLogLog(&delta->distinct, row_rough_hash(row, 0, delta->desc->natts - 1));
}

void
delta_put(Delta *delta, TupleTableSlot *row, int64 weight)
{
	int count = delta->desc->natts - 1;

	row_store(delta->slot, row, count);
	delta->slot->tts_values[count] = Int64GetDatum(weight);
	delta->slot->tts_isnull[count] = false;
	put_weighted(delta->slot, delta);
}

void
delta_put_netted(const NetRow *net, void *delta)
{
	delta_put(delta, net->row, net->weight);
}

/* For weighted rows. */
RowSink
delta_sink(Delta *delta)
{
	return (RowSink){put_weighted, delta};
}

bool
delta_is_empty(const Delta *delta)
{
	return tuplestore_tuple_count(delta->rows) == 0;
}

void
delta_read(const Delta *delta, RowSink sink)
{
	(void) sink_drain(delta->rows, delta->desc, sink);
}

/* The refresh answers this, like any error in the data, with a rebuild. */
void
delta_out_of_step(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("a row to be removed was not among the stored ones"),
			errhint("Check that the functions in the query are truly immutable."));
}

/* It may have rows that cancel, and that the step never had. */
Delta *
pass_delta(const Pass *pass, const Step *step)
{
	return pass->deltas[step->number];
}

/* Let queries read a tuplestore of the step's by name. */
void
pass_name_rows(const Pass *pass, const Step *step, const char *kind, Tuplestorestate *rows,
			   TupleDesc desc)
{
	planning_name_rows(pass->environment, sql_rows_name(kind, step), rows, desc);
}

/* A step's delta, for queries to read. */
Delta *
pass_named_delta(const Pass *pass, const Step *step)
{
	Delta *delta = pass_delta(pass, step);

	if (!delta->is_named)
		pass_name_rows(pass, step, "delta", delta->rows, delta->desc);
	delta->is_named = true;
	return delta;
}

static bool
is_worth_netting(Pass *pass, const Step *step, Delta *delta)
{
	double count = (double) tuplestore_tuple_count(delta->rows);

	if (delta->is_netted || !delta->has_positives || !delta->has_negatives)
		return false;
	if (pass->is_careful || step->is_single || count <= SMALL_DELTA ||
		estimateHyperLogLog(&delta->distinct) < count * DISTINCT_SHARE)
		return true;
	pass->took_shortcut = true;
	return false;
}

/* The same with few rows that cancel; and in a careful run, with none. */
Delta *
pass_netted_delta(Pass *pass, const Step *step)
{
	Delta *delta = pass_delta(pass, step);

	if (is_worth_netting(pass, step, delta))
	{
		Netter *netter = net_begin(step->desc, NULL);

		delta_read(delta, net_weighted_sink(netter));
		tuplestore_clear(delta->rows);
		delta->has_positives = delta->has_negatives = delta->is_named = false;
		net_finish(netter, delta_put_netted, delta);
		delta->is_netted = true;
	}
	return pass_named_delta(pass, step);
}

static void
pass_statement(const Pass *pass, Statement *statement)
{
	statement_run(pass->deltas != NULL ? pass->plan->statements : NULL, pass->environment,
				  statement);
}

/* Returns how many rows it gave. */
uint64
pass_query(const Pass *pass, const char *sql, TupleDesc desc, RowSink sink)
{
	Statement statement = {sql, desc, sink};

	pass_statement(pass, &statement);
	return statement.rows;
}

/*
 * The same for a query that computes some of a step's rows again, and should read only theirs.
 * Returns how many rows it read from sources.
 */
double
pass_lookup(Pass *pass, const Step *step, const char *sql, TupleDesc desc, RowSink sink)
{
	Statement statement = {sql, desc, sink, .watches_scans = pass->deltas != NULL};

	pass_statement(pass, &statement);
	if (OidIsValid(statement.table_read_whole))
		pass_was_partial(
			pass, step,
			psprintf("it read all of %s; dlt.explain() names any index that would help",
					 relation_name(statement.table_read_whole)));
	return statement.source_rows;
}

/* The first reason stands. */
void
pass_was_partial(Pass *pass, const Step *step, const char *why)
{
	if (pass->why_partial == NULL)
		pass->why_partial = MemoryContextStrdup(
			GetMemoryChunkContext(pass->deltas),
			psprintf("step %d was recomputed, because %s", step->number + 1, why));
}
