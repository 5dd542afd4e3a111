/*
 * Breaking a query's ties the way a view did.
 */
#ifndef DLT_TIES_H
#define DLT_TIES_H

#include "nodes/parsenodes.h"

#include "write/target.h"

extern void ties_attempt(Query *query, List *shown, const Target *view, void (*work)(void *),
						 void *arg);

#endif
