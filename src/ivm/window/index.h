/*
 * The indexes that keep a WINDOW step's state in order.
 */
#ifndef DLT_WINDOW_INDEX_H
#define DLT_WINDOW_INDEX_H

#include "utils/relcache.h"

#include "ivm/step/step.h"

typedef struct WindowIndexes
{
	bool by_hash;	   /* they begin with a hash of the partition's keys, and not with those */
	int prefix;		   /* how many columns that takes */
	Relation ordered;  /* then come the order, the tie and the copy */
	Relation overlong; /* of the rows that are too long for that; NULL if none can be */
} WindowIndexes;

extern WindowIndexes window_indexes_open(const Step *step);
extern void window_indexes_close(const WindowIndexes *indexes);
extern void window_indexes_ensure(const Step *step);

#endif
