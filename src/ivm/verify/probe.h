/*
 * Finding the parts of a query that meet rows in no stated order.
 */
#ifndef DLT_PROBE_H
#define DLT_PROBE_H

#include "nodes/parsenodes.h"

typedef struct Ties
{
	List *calls;	 /* WindowFuncs, Aggrefs and ARRAY sublinks that show the order of such rows */
	bool picks_rows; /* DISTINCT ON has had to choose among some */
} Ties;

extern Ties probe_ties(const Query *query);

#endif
