/*
 * The steps that a materialized view is compiled to.
 *
 * Each step gives rows with the columns c1, c2 and so on.  It can be asked for two things: SQL
 * for its present rows, and its delta, which is how those rows have changed since the last
 * refresh.  A step that needs a memory keeps it in a state table, which holds its present rows.
 */
#ifndef DLT_STEP_H
#define DLT_STEP_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

typedef enum StepKind
{
	STEP_TABLE,		/* a source; its delta is in the log */
	STEP_SELECT,	/* linear: an inner join, filtered and projected */
	STEP_UNION,		/* linear: UNION ALL */
	STEP_AGGREGATE, /* accumulate: counters for each group */
	STEP_RECOMPUTE	/* run a query whole, and compare */
} StepKind;

typedef enum AccumulatorKind
{
	ACCUMULATE_ROWS,
	ACCUMULATE_COUNT,	/* of values that are not null */
	ACCUMULATE_SUM,		/* null while the count is 0 */
	ACCUMULATE_SCALES,	/* of numeric values; see scale_tally() */
	ACCUMULATE_EXTREME, /* min, max and their kind */
	ACCUMULATE_MIXED	/* has the key come with different bytes, as 1.0 and 1.00? */
} AccumulatorKind;

/* One column of an aggregate step's state.  Columns are counted from 0. */
typedef struct Accumulator
{
	AccumulatorKind kind;
	int input; /* the column of the input that it reads */
	Oid type;
	int count;		   /* SUM, EXTREME: the state column that counts the same input */
	int scales;		   /* SUM: the same for its scales, or -1 */
	Oid function;	   /* EXTREME: the aggregate */
	Oid sort_operator; /* EXTREME: true if its left side wins */
} Accumulator;

/* A function in FROM.  Its columns follow those of the step's inputs. */
typedef struct FromFunction
{
	List *calls; /* of RangeTblFunction */
	bool ordinality;
	int first_column;
	int width;
} FromFunction;

typedef struct Step
{
	StepKind kind;
	int number; /* its place in the plan's list */
	List *inputs;
	TupleDesc desc;
	bool has_key;
	List *key;	 /* columns that should tell its rows apart; only speed depends on it */
	char *state; /* the state table's name, or NULL */
	char *sql;	 /* for its present rows */

	/* TABLE */
	Oid relid;
	List *columns; /* by number; 0 is the whole row */

	/* SELECT.  In expressions, Vars count across the columns of all inputs and functions. */
	int width;
	List *functions;
	List *quals;
	List *targets;
	char *targets_sql;
	char *rest_sql; /* the functions and the WHERE clause */

	/* AGGREGATE.  Both its input and its state start with the group's key. */
	int key_count;
	List *accumulators;

	/* RECOMPUTE */
	Query *query;
	const char *reason;
	bool is_always; /* not only when a watched table changes */
	List *watched;
} Step;

extern Step *step_create(StepKind kind, List *inputs, List *expressions);
extern Step *step_select(List *inputs, List *functions, int width, List *quals, List *targets);
extern List *step_vars(const Step *step, int offset);
extern int step_input_offset(const Step *step, int input);
extern int step_input_of(const Step *step, int column);
extern bool step_is_storable(const Step *step);
extern bool step_is_constant(const Step *step);
extern List *step_equalities(const Step *step);

#endif
