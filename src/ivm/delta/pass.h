/*
 * One refresh of one view: its steps' deltas, and the queries that it runs.
 */
#ifndef DLT_PASS_H
#define DLT_PASS_H

#include "catalog/dataset.h"
#include "ivm/delta/delta.h"
#include "ivm/plan/viewplan.h"

/* Reading a table whole is in proportion if it has at most this many rows for each wanted key. */
#define SCANNED_ROWS_PER_KEY 32

typedef struct Pass
{
	Dataset *dataset;
	const ViewPlan *plan;
	List *cursors;
	QueryEnvironment *environment;

	/* What is known of each step, by its number.  A rebuild has none of the three arrays. */
	Delta **deltas;			/* NULL for a step whose delta has not been stored */
	bool *may_change;		/* false if the delta is known to be empty */
	struct StepSize *sizes; /* see join/estimate.c */

	/* Computes a step's delta. */
	void (*apply_rule)(struct Pass *pass, const Step *step, Delta *delta);

	bool has_changes;	  /* some state has changed */
	bool nets_all_deltas; /* so that no expression meets a row that never was */
	bool skipped_netting; /* a retry with nets_all_deltas might avoid an error */
	int64 rescanned_groups;
	int64 window_rows; /* computed again by the window step that most outdid its changes */
	int window_step;
	const char *why_partial;
	Oid table_read_whole; /* a large source or a copy of one, if the change reached so much */
} Pass;

extern Delta *pass_delta(Pass *pass, const Step *step);
extern Delta *pass_named_delta(Pass *pass, const Step *step);
extern Delta *pass_netted_delta(Pass *pass, const Step *step);
extern bool pass_can_stream(const Pass *pass, const Step *step);
extern void pass_stream(Pass *pass, const Step *step, RowSink sink);
extern void pass_name_rows(const Pass *pass, const Step *step, const char *kind,
						   Tuplestorestate *rows, TupleDesc desc);
extern uint64 pass_query(const Pass *pass, const char *sql, TupleDesc desc, RowSink sink);
extern void pass_run_lookup(Pass *pass, const Step *step, int64 keys, Statement *statement);
extern double pass_lookup(Pass *pass, const Step *step, const char *sql, TupleDesc desc,
						  RowSink sink);
extern void pass_note_windows(Pass *pass, const Step *step, int64 rows, int64 changes);
extern void pass_judge_windows(Pass *pass, int64 written);
extern void pass_was_partial(Pass *pass, const Step *step, const char *why);
extern void pass_end(Pass *pass);

#endif
