/*
 * Putting new columns into a stored query.
 */
#ifndef DLT_GROWTH_SPLICE_H
#define DLT_GROWTH_SPLICE_H

#include "nodes/parsenodes.h"

typedef struct Spliced
{
	Query *query;
	List *added; /* these two of Gain */
	List *widened;
} Spliced;

extern Spliced splice_columns(Query *stored, List *gains);

#endif
