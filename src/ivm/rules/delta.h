/*
 * Deltas, and the refresh that they belong to.
 */
#ifndef DLT_DELTA_H
#define DLT_DELTA_H

#include "lib/hyperloglog.h"

#include "catalog/dataset.h"
#include "ivm/plan/viewplan.h"
#include "write/net.h"

/*
 * Up to this many rows, a delta is always netted, and no effort is spent to save on it.  A build
 * with assertions treats nearly all as large, so that tests on small tables take those paths.
 */
#ifdef USE_ASSERT_CHECKING
#define SMALL_DELTA 1
#else
#define SMALL_DELTA 2000
#endif

/* How a step's rows have changed: weighted rows. */
typedef struct Delta
{
	TupleDesc desc;
	Tuplestorestate *rows;
	TupleTableSlot *slot;
	bool has_positives;
	bool has_negatives;
	bool is_netted;
	bool is_named;
	hyperLogLogState distinct;
} Delta;

/* One refresh of one view. */
typedef struct Run
{
	Dataset *dataset;
	const ViewPlan *plan;
	List *cursors;
	Delta **deltas; /* by step number; NULL in a rebuild */
	QueryEnvironment *environment;
	bool has_changes;	/* some step has a delta */
	bool is_careful;	/* net all deltas, so that no expression meets a row that never was */
	bool took_shortcut; /* which a careful run would not have */
	int64 rescanned_groups;
	int64 window_rows; /* in the partitions that were computed again */
	const char *why_partial;
} Run;

extern Delta *delta_create(TupleDesc desc);
extern void delta_put(Delta *delta, TupleTableSlot *row, int64 weight);
extern void delta_put_netted(const NetRow *net, void *delta);
extern RowSink delta_sink(Delta *delta);
extern bool delta_is_empty(const Delta *delta);
extern void delta_read(const Delta *delta, RowSink sink);
extern void delta_out_of_step(void);

extern Delta *run_delta(const Run *run, const Step *step);
extern Delta *run_named_delta(const Run *run, const Step *step);
extern void run_name_rows(const Run *run, const Step *step, const char *kind, Tuplestorestate *rows,
						  TupleDesc desc);
extern Delta *run_netted_delta(Run *run, const Step *step);
extern uint64 run_query(const Run *run, const char *sql, TupleDesc desc, RowSink sink);
extern double run_lookup(Run *run, const Step *step, const char *sql, TupleDesc desc, RowSink sink);
extern void run_was_partial(Run *run, const Step *step, const char *why);

#endif
