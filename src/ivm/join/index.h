/*
 * Choosing the index that best serves a lookup.
 */
#ifndef DLT_JOIN_INDEX_H
#define DLT_JOIN_INDEX_H

#include "ivm/join/graph.h"
#include "ivm/join/joiner.h"

/* One condition on a column of an index. */
typedef struct IndexCondition
{
	int column; /* counted from 0 */
	const ProbeKey *key;
	int position; /* of the key among those of the lookup; -1 if its given value is a constant */
} IndexCondition;

typedef struct IndexChoice
{
	Relation index;
	List *conditions; /* of IndexCondition, in the order of the columns */
	bool is_unique;	  /* they find at most one row */
	double rows;	  /* that a lookup is expected to fetch */
} IndexChoice;

extern IndexChoice *index_choose(Joiner *joiner, const Step *step, List *keys);

#endif
