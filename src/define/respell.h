/*
 * A stored query as SQL in which other relations can be named.
 */
#ifndef DLT_RESPELL_H
#define DLT_RESPELL_H

#include "nodes/pg_list.h"

extern char *respell_definition(const char *name);
extern char *respell(const char *sql, List *from, List *to);

#endif
