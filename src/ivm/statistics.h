/*
 * Statistics on deltas, for the planner.
 */
#ifndef DLT_STATISTICS_H
#define DLT_STATISTICS_H

#include "utils/queryenvironment.h"
#include "utils/tuplestore.h"

extern void statistics_name_rows(QueryEnvironment *environment, const char *name,
 Tuplestorestate *rows, TupleDesc desc);
extern void statistics_provide(QueryEnvironment *environment, void (*plan)(void *), void *arg);

#endif
