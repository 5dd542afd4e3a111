/*
 * Deltas, and the pass over a view's steps that they belong to.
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
typedef struct Pass
{
	Dataset *dataset;
	const ViewPlan *plan;
	List *cursors;
	Delta **deltas; /* by step number; NULL in a rebuild */
	QueryEnvironment *environment;
	bool has_changes;	/* some step has a delta */
	bool is_careful;	/* net all deltas, so that no expression meets a row that never was */
	bool took_shortcut; /* which a careful pass would not have */
	int64 rescanned_groups;
	int64 window_rows; /* in the partitions that were computed again */
	const char *why_partial;
} Pass;

extern Delta *delta_create(TupleDesc desc);
extern void delta_put(Delta *delta, TupleTableSlot *row, int64 weight);
extern void delta_put_netted(const NetRow *net, void *delta);
extern RowSink delta_sink(Delta *delta);
extern bool delta_is_empty(const Delta *delta);
extern void delta_read(const Delta *delta, RowSink sink);
extern void delta_out_of_step(void);

extern Delta *pass_delta(const Pass *pass, const Step *step);
extern Delta *pass_named_delta(const Pass *pass, const Step *step);
extern void pass_name_rows(const Pass *pass, const Step *step, const char *kind,
						   Tuplestorestate *rows, TupleDesc desc);
extern Delta *pass_netted_delta(Pass *pass, const Step *step);
extern uint64 pass_query(const Pass *pass, const char *sql, TupleDesc desc, RowSink sink);
extern double pass_lookup(Pass *pass, const Step *step, const char *sql, TupleDesc desc,
						  RowSink sink);
extern void pass_was_partial(Pass *pass, const Step *step, const char *why);

#endif
