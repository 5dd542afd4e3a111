/*
 * What a view's steps look rows up by.
 */
#ifndef DLT_LOOKUPS_H
#define DLT_LOOKUPS_H

#include "ivm/step/step.h"

typedef struct Lookup
{
	const Step *step; /* a table, or a step with state */
	List *keys;		  /* expressions whose Vars are numbered as in that table */

	/* If not NIL, the last key is compared with a range, and these are it and its alternative. */
	List *period;
} Lookup;

extern List *lookups_of_values(const Step *step, List *values);
extern bool lookups_are_possible(const Step *step, List *values);
extern List *lookups_of_ranges(const Step *trail, int operand, int fewest);
extern List *lookups_of_operand(const Step *step, int operand);
extern List *lookups_of_period(const Step *step);
extern List *lookups_of_groups(const Step *step);
extern List *lookups_of_extremes(const Step *step);
extern List *lookups_of_steps(List *steps);

#endif
