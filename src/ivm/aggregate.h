/*
 * Compiling aggregates to accumulators.
 */
#ifndef DLT_AGGREGATE_H
#define DLT_AGGREGATE_H

#include "ivm/step.h"

/* The parts of a grouped query, as expressions over its FROM clause. */
typedef struct Grouping
{
	List *keys;
	List *targets;
	List *having;
} Grouping;

extern Step *aggregate_compile(const Step *from, const Grouping *grouping, const char **why);
extern bool aggregate_may_rescan(const Step *step);

#endif
