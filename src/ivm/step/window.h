/*
 * What a WINDOW step computes, and how far a change can reach in it.
 *
 * The step's columns are those of its input, two that put peers in an order that lasts, and one for
 * each call.  The two are the tie, which is a hash of some input columns, and a number for the
 * copies that agree even on that.
 */
#ifndef DLT_STEP_WINDOW_H
#define DLT_STEP_WINDOW_H

#include "ivm/step/step.h"

#define NO_CAP PG_INT64_MAX

/* A distance between values of the order, as in a RANGE frame. */
typedef struct RangeOffset
{
	Const *offset;
	Oid in_range; /* the B-tree support function */
} RangeOffset;

/* How far the calls look to one side of their row.  A row is in reach if any of these says so. */
typedef struct Reach
{
	int64 rows;
	int64 groups; /* of peers: 0 for the row's own, and -1 for not even those */
	List *ranges; /* of RangeOffset */
} Reach;

/* How a call that looks back to its partition's start goes on from a stored row, the anchor. */
typedef enum Carry
{
	CARRY_NONE,	  /* it does not look back that far */
	CARRY_SEED,	  /* the value so far takes the place of the anchor's argument */
	CARRY_TOTAL,  /* the value so far is added to that of the rows after the anchor */
	CARRY_NUMBER, /* it counts on from the anchor's number */
	CARRY_RANK	  /* it has the anchor's rank for its peers, and counts on from its row number */
} Carry;

typedef struct WindowCall
{
	WindowFunc *function; /* over the input's columns */
	Carry carry;
	int carried;   /* the call whose value at the anchor it goes on from; often itself */
	int64 cap;	   /* readers do not tell ranks above this apart, so cap + 1 stands for them all */
	bool is_shown; /* false for one that is there only to be gone on from */
} WindowCall;

/* A field that points to anything needs a line in plan/copy.c. */
typedef struct Windowing
{
	List *partition; /* of SortKey, whose values are columns of the input */
	List *order;
	List *tie_columns;		 /* counted from 0 */
	List *minor_tie_columns; /* they decide only among rows that agree on those */
	List *frames;			 /* of WindowClause, without their keys */
	List *calls;			 /* of WindowCall */

	Reach behind;
	Reach ahead;
	bool has_carries;
	bool carries_peers; /* a value so far includes the row's later peers */

	/* The call above whose cap nobody reads a row, or -1.  Calls with no cap are null there. */
	int bound;
} Windowing;

/* The columns of a window's state, counted from 0. */
static inline int
window_tie_column(const Step *step)
{
	return ((Step *) linitial(step->inputs))->desc->natts;
}

static inline int
window_copy_column(const Step *step)
{
	return window_tie_column(step) + 1;
}

static inline int
window_call_column(const Step *step, int call)
{
	return window_tie_column(step) + 2 + call;
}

static inline int
sort_key_column(const SortKey *key)
{
	return castNode(Var, key->value)->varattno - 1;
}

extern bool window_call_is_rank(const WindowFunc *function);
extern char *window_signature(const Step *step);
extern char *window_describe(const Step *step);

#endif
