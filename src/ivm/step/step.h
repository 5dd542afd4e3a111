/*
 * The steps that a materialized view is compiled to.
 *
 * A step is a relational operator.  It gives rows with the columns c1, c2 and so on, and can be
 * asked for two things: SQL for its present rows, and its delta, which is how those rows have
 * changed since the last refresh.  A step whose delta cannot be had from its inputs alone has a
 * state table, which holds its present rows.
 *
 * In a step's expressions, Vars count across the columns of its operands: see step_operands().
 */
#ifndef DLT_STEP_H
#define DLT_STEP_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

/* Reading this many rows for any change is no longer in proportion to it. */
#define MANY_ROWS 10000

/* Reading this share of a table through an index is reading it whole. */
#define NEARLY_ALL 0.8

/* The numbers are part of a view's signature, so add new kinds only with a new STATE_FORMAT. */
typedef enum StepKind
{
	/* These have no state. */
	STEP_TABLE,		 /* a source; its delta is in the log */
	STEP_SELECT,	 /* an inner join, filtered and projected */
	STEP_EXPAND,	 /* each row, with what a subquery that reads no table makes of it */
	STEP_UNION,		 /* UNION ALL */
	STEP_OUTER_JOIN, /* the union of an inner join and the padded rows */
	STEP_MATCH,		 /* semijoin, antijoin or mark join */

	/* The following kinds have a state table; see step_has_state(). */
	STEP_AGGREGATE,			  /* counters for each group */
	STEP_MATERIALIZE,		  /* a stored copy of its input, to be indexed */
	STEP_PARTITION_RECOMPUTE, /* with windows or correlated subqueries */
	STEP_TOP,				  /* ORDER BY with LIMIT or OFFSET */
	STEP_CLOCK,				  /* one row of expressions that read the time */
	STEP_RECOMPUTE,			  /* run a query whole, and compare */
	STEP_RECURSIVE,			  /* the rows of a recursion, each with its iteration */
	STEP_WINDOW				  /* each row, in order, with window functions that look only so far */
} StepKind;

typedef enum AccumulatorKind
{
	ACCUMULATE_ROWS,
	ACCUMULATE_COUNT,	/* of values that are not null */
	ACCUMULATE_SUM,		/* null while the count is 0 */
	ACCUMULATE_SCALES,	/* of numeric values; see scale_tally() */
	ACCUMULATE_FLOATS,	/* their exact sum; see float_sum.c */
	ACCUMULATE_SQUARES, /* the exact sum of the squares of floats */
	ACCUMULATE_EXTREME, /* min, max and their kind */
	ACCUMULATE_MIXED,	/* has the key come with different bytes, as 1.0 and 1.00? */
	ACCUMULATE_OPAQUE	/* any other aggregate: each change rescans the group */
} AccumulatorKind;

/*
 * One value that an aggregate step keeps for each group.  Columns are counted from 0, and so are
 * positions, which count the step's keys and then its accumulators.
 */
typedef struct Accumulator
{
	AccumulatorKind kind;
	int input;	 /* the column of the input that it reads, or -1 */
	bool merges; /* that column is the same accumulator of a finer grouping */
	Oid type;
	Oid collation;
	int column;		   /* of the state */
	int element;	   /* its subscript if that column is an array of accumulators; else 0 */
	int count;		   /* a sum or an extreme: the position of the count of its values; else 0 */
	int scales;		   /* SUM: the position of the tally of their scales, or 0 */
	Oid function;	   /* EXTREME: the aggregate */
	Oid sort_operator; /* EXTREME: true if its left side wins */
	Node *call;		   /* OPAQUE */
} Accumulator;

typedef enum MatchMode
{
	KEEP_MATCHED,
	KEEP_UNMATCHED,
	FLAG_MATCHED /* all rows, with a boolean added */
} MatchMode;

typedef struct SortKey
{
	Node *value;
	SortGroupClause *clause; /* for its operators and nulls_first */
} SortKey;

/*
 * A CTE that takes the place of a table or subquery within one of the user's correlated subqueries,
 * so that the subquery reads a step's rows.
 */
typedef struct CteSubstitute
{
	char *name; /* of the WITH item that the subquery reads */
	struct Step *step;
	List *columns; /* for each column of the item, the step's, counted from 0; or -1 */
	List *order;   /* of SortKey */
} CteSubstitute;

/* A field that points to anything needs a line in plan/copy.c. */
typedef struct Step /* NOLINT(clang-analyzer-optin.performance.Padding): grouped by kind */
{
	StepKind kind;
	int number; /* its place in the plan's list */
	List *inputs;
	int reader_count; /* how often it is an input of other steps */
	TupleDesc desc;
	bool has_key;
	List *key;		/* columns that should tell its rows apart; only speed depends on it */
	bool is_single; /* it always has exactly one row */

	char *state;	  /* the state table's name, or NULL */
	int state_number; /* counted from 0 */
	char *fixed_sql;  /* if not NULL, it overrides sql_for_step() */

	/* TABLE: its quals number Vars as the table does.  Also SELECT, OUTER_JOIN, MATCH and CLOCK. */
	List *quals;
	List *targets;
	char *quals_sql;
	char *targets_sql;

	/* TABLE */
	Oid relid;
	bool is_only;		 /* without the rows of its children */
	List *columns;		 /* by number; 0 is the whole row */
	double planned_rows; /* the planner's estimate, once join/estimate.c has asked; else 0 */
	double planned_size; /* the rows that the table had then */

	/* SELECT */
	List *bands; /* of Band */

	/* OUTER_JOIN, and EXPAND with a lateral query */
	JoinType join_type;
	List *sides;

	/* MATERIALIZE */
	bool is_auxiliary; /* an auxiliary view of a filtered table; see plan/auxiliary.c */

	/* MATCH.  The second input is nothing but the keys. */
	MatchMode mode;
	bool has_extreme; /* the keys end in a maximum or minimum, which the last qual reads */

	/* AGGREGATE.  Both its input and its state start with the group's key. */
	int key_count;
	List *accumulators;

	/*
	 * EXPAND and PARTITION_RECOMPUTE add columns to the rows of their first input, by one of these
	 * three.  With a lateral query a PARTITION_RECOMPUTE has one more, which is true in one result
	 * of each input row, false in the others, and null if there was none.
	 */
	List *sublinks;
	Query *lateral;
	Query *windows;
	char *body_sql;
	List *substitutes;
	List *partition_key; /* the columns that the rows of one partition share */
	List *trails;		 /* SELECT steps that lead from a change to the stored rows it may affect */

	/* WINDOW */
	struct Windowing *window;

	/* TOP */
	List *order; /* of SortKey */
	int64 limit; /* or -1 */
	int64 offset;
	bool with_ties;

	/*
	 * RECURSIVE.  Its first input is the base term.  The steps of the recursive term that depend on
	 * its rows are its loop, and come after it in the plan; whatever else they read is its input
	 * too.
	 */
	struct Step *term;	 /* the last step of the loop */
	int iteration;		 /* the column that has it, counted from 0 */
	bool is_distinct;	 /* UNION without ALL */
	bool keeps_earliest; /* with UNION: a row's iteration is the first that gives it */
	struct Step *loop; /* for a step of any kind: the RECURSIVE step whose loop it is in, or NULL */

	/* RECURSIVE, and RECOMPUTE of a recursion: the query may not need all its rows; see runaway.c
	 */
	bool may_be_endless;

	/* RECOMPUTE */
	Query *query;
	const char *reason;
	bool is_always; /* not only when a watched table changes */
	List *watched;
} Step;

extern Step *step_create(StepKind kind, List *inputs, List *expressions);
extern Step *step_select(List *inputs, List *quals, List *targets);
extern Step *step_union(List *branches);
extern Step *step_copying(StepKind kind, List *inputs, List *more);
extern Step *step_materialize(Step *input);
extern Step *step_stored(Step *step);
extern Step *step_clock(List *times);

extern SortKey *sort_key_create(Var *column, bool is_descending);
extern List *sort_keys_bind(List *keys, List *columns);

extern List *step_vars(const Step *step, int offset);
extern List *step_operands(const Step *step);
extern int step_width(const Step *step);
extern int step_operand_offset(const Step *step, int operand);
extern int step_operand_of(const Step *step, int column);
extern Bitmapset *step_operands_read(const Step *step, Node *node);

extern bool step_has_state(const Step *step);
extern bool step_is_constant(const Step *step);
extern bool step_is_in_loop(const Step *step, const Step *recursive);
extern bool step_is_filtered(const Step *step);
extern bool step_joins_by_key(const Step *step, int input);
extern bool step_may_rescan(const Step *step);
extern const Step *step_stored_in(const Step *step);
extern Var *step_stored_column(const Step *step, Node *value);

#endif
