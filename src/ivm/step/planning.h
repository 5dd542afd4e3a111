/*
 * Helping the planner with deltas.
 */
#ifndef DLT_PLANNING_H
#define DLT_PLANNING_H

#include "utils/queryenvironment.h"
#include "utils/tuplestore.h"

extern void planning_name_rows(QueryEnvironment *environment, const char *name,
							   Tuplestorestate *rows, TupleDesc desc);
extern void planning_assist(QueryEnvironment *environment, bool is_small, void (*plan)(void *),
							void *arg);

#endif
