/*
 * The clauses that the compiler knows.
 */
#ifndef DLT_KNOWN_H
#define DLT_KNOWN_H

#include "nodes/parsenodes.h"

extern const char *known_why_not(Query *query);

#endif
