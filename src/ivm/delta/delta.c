/*
 * Deltas: how a step's rows have changed, as rows with a signed weight.
 *
 * This is the Z-set of DBSP (Budiu and others, VLDB 2023).  To net a delta is to add up the weights
 * of equal rows and drop those that come to 0, which is also called consolidation.
 *
 * A delta is either stored, or streamed to its one reader as it is made.  It may have rows that
 * cancel until it is netted.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ivm/delta/delta.h"
#include "ivm/delta/rowset.h"
#include "ivm/step/choice.h"

/* Netting costs more than most joins.  It pays when at most this share of the rows are distinct. */
#define DISTINCT_SHARE 0.85

/*
 * Make a delta that stores nothing: each row goes to the reader, with its weight as a last column.
 */
Delta *
delta_create_streaming(TupleDesc desc, RowSink reader)
{
	Delta *delta = palloc0(sizeof(Delta));

	delta->desc = weighted_desc(desc);
	delta->slot = MakeSingleTupleTableSlot(delta->desc, &TTSOpsVirtual);
	delta->reader = reader;
	return delta;
}

static void
store_row(TupleTableSlot *row, void *arg)
{
	Delta *delta = arg;

	if (row_weight(row) < 0)
		delta->has_negatives = true;
	else
		delta->has_positives = true;
	tuplestore_puttupleslot(delta->rows, row);
	addHyperLogLog(&delta->distinct, row_rough_hash(row, 0, delta->desc->natts - 1));
}

Delta *
delta_create(TupleDesc desc)
{
	Delta *delta = delta_create_streaming(desc, (RowSink){store_row, .only_collects = true});

	delta->reader.arg = delta;
	delta->rows = tuplestore_begin_heap(false, false, work_mem);
	initHyperLogLog(&delta->distinct, 9);
	return delta;
}

/* Add a row with a weight.  Call in a short-lived memory context. */
void
delta_put(Delta *delta, TupleTableSlot *row, int64 weight)
{
	int count = delta->desc->natts - 1;

	row_store(delta->slot, row, count);
	delta->slot->tts_values[count] = Int64GetDatum(weight);
	delta->slot->tts_isnull[count] = false;
	delta->reader.put(delta->slot, delta->reader.arg);
}

void
delta_put_netted(const NetRow *net, void *delta)
{
	delta_put(delta, net->row, net->weight);
}

/* Return the sink that adds rows to the delta.  They have their weight as a last column. */
RowSink
delta_sink(Delta *delta)
{
	return delta->reader;
}

bool
delta_is_empty(const Delta *delta)
{
	Assert(delta->rows != NULL);
	return tuplestore_tuple_count(delta->rows) == 0;
}

void
delta_read(const Delta *delta, RowSink sink)
{
	if (!delta_is_empty(delta))
		(void) sink_drain(delta->rows, delta->desc, sink);
}

/* Is a stored delta small, or are many of its rows likely to cancel? */
bool
delta_is_worth_netting(Delta *delta)
{
	double count = (double) tuplestore_tuple_count(delta->rows);

	return choice(count <= SMALL_DELTA ||
				  estimateHyperLogLog(&delta->distinct) < count * DISTINCT_SHARE);
}

static void
clear(Delta *delta)
{
	tuplestore_clear(delta->rows);
	delta->has_positives = delta->has_negatives = delta->is_named = false;
}

/*
 * Take the rows that cancel out of a stored delta.  desc has its columns without the weight.  In
 * memory the rows keep their order, in which neighbours tend to have the same partners in a join.
 */
void
delta_net(Delta *delta, TupleDesc desc)
{
	RowSet *set = row_set_create(desc, MATCH_IMAGE);

	delta_read(delta, row_set_netting_sink(set));
	if (set->is_full)
	{
		Netter *netter = net_begin(desc, NULL);

		delta_read(delta, net_weighted_sink(netter));
		clear(delta);
		net_finish(netter, delta_put_netted, delta);
	}
	else if (set->count < tuplestore_tuple_count(delta->rows))
	{
		clear(delta);
		row_set_read(set, delta_sink(delta));
	}
	row_set_free(set);
	delta->is_netted = true;
}

/* Raise the error for state that disagrees with a delta.  The refresh answers it with a rebuild. */
void
delta_out_of_step(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("a row to be removed was not among the stored ones"),
			errhint("Check that the functions in the query are truly immutable."));
}
