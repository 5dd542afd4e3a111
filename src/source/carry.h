/*
 * Carrying a value from a query's streams up to its result.
 */
#ifndef DLT_CARRY_H
#define DLT_CARRY_H

#include "source/stream.h"

/* Returns an expression for the query in whose FROM the stream stands, or NULL. */
typedef Expr *(*StreamValue)(const Stream *stream, void *arg);

extern int carry_column(Query *query, const char *name, Oid type, StreamValue value_of, void *arg);

#endif
