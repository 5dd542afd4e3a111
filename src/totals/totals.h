/*
 * The plan of a streaming table whose query aggregates.
 */
#ifndef DLT_TOTALS_H
#define DLT_TOTALS_H

#include "lib/stringinfo.h"

#include "ivm/plan/viewplan.h"

/* What is kept for one aggregate of the query. */
typedef struct Measure
{
	char *name;
	int first; /* the position of its first accumulator, a count that is null if it is unknown */
	int count;

	/* With DISTINCT; else -1 and NULL.  These are columns of the input. */
	int value;
	Bitmapset *inputs; /* that only it reads */
} Measure;

/* A position counts the keys and then the accumulators, from 0.  The first of those counts rows. */
typedef struct Totals
{
	Query *rows; /* the streaming query that gives the input: the keys, and then the arguments */
	Step *step;	 /* the aggregate step, whose state has a column for each position */
	List *names; /* of those columns */
	List *measures;
	List *sets;			/* a Bitmapset of keys for each grouping set, or NIL */
	List *set_numbers;	/* what each has in the last key, which tells them apart */
	bool has_empty_set; /* whose number is 0, and whose group exists even without rows */

	/* These give a group's row.  Their Vars are numbered by position, from 1. */
	List *outputs;
	List *conditions;

	ViewPlan *picture; /* as much of a view's plan as it takes to write the table */
	char *description;
} Totals;

/* A measure's part of a list that has something for each position. */
static inline List *
measure_columns(const Measure *measure, List *all)
{
	return list_copy_head(list_copy_tail(all, measure->first), measure->count);
}

extern Totals *totals_compile(const Dataset *dataset, const Query *query, List *expectations);
extern bool totals_are_shown(const Dataset *dataset, const Totals *totals);
extern bool totals_column_is_key(const Totals *totals, const char *name);
extern List *totals_unfilled_outputs(const Dataset *dataset, const Totals *totals);
extern void totals_explain(StringInfo out, const Dataset *dataset, const Totals *totals);

#endif
