/*
 * Compiling semijoins, antijoins and mark joins.
 */
#ifndef DLT_SEMIJOIN_H
#define DLT_SEMIJOIN_H

#include "ivm/compile/join.h"

/* The conditions that tie rows to others, taken apart. */
typedef struct SemijoinKeys
{
	List *filters;	  /* which read the other rows alone */
	List *values;	  /* the other rows' side of each equality */
	List *vars;		  /* a new Var for each of those */
	List *conditions; /* the equalities over the Vars, and what reads the rows alone */
	Node *inequality; /* any other condition, as it was; or NULL */
} SemijoinKeys;

extern bool condition_is_plain(Node *condition);
extern bool conditions_mix_times(List *conditions);
extern bool exprs_can_be_grouped(List *values);
extern bool semijoin_is_keyed(List *other_columns, List *conditions);
extern bool semijoin_can_match(List *other_columns, List *conditions);
extern SemijoinKeys semijoin_keys(Level *level, List *other_columns, List *conditions);
extern void semijoin_filter(InnerJoin *join, Rows *other, List *conditions, MatchMode mode,
							List *later);
extern Node *semijoin_flag(InnerJoin *join, Rows *other, List *conditions, List *later);

#endif
