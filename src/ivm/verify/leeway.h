/*
 * How a query's values may differ from one right result to another.
 */
#ifndef DLT_LEEWAY_H
#define DLT_LEEWAY_H

#include "nodes/parsenodes.h"

/* It stands for equal values with different bytes, such as 1.0 and 1.00, and may be any of them. */
#define LEEWAY_EQUAL 1

/* It is computed from floats of that type, which are added in no fixed order. */
#define LEEWAY_FLOAT4 2
#define LEEWAY_FLOAT8 4

/* The value lists tied rows in any order, so it has the same words, or at least the same bytes. */
#define LEEWAY_WORDS 8
#define LEEWAY_BYTES 16
#define LEEWAY_LIST (LEEWAY_WORDS | LEEWAY_BYTES)

/* The value depends on the order of tied rows in some other way. */
#define LEEWAY_ANY 32
#define LEEWAY_ORDER (LEEWAY_LIST | LEEWAY_ANY)

extern int leeway_of_column(Query *query, int number, List *tied);
extern bool leeway_of_rows(Query *query, List *tied);
extern Query *leeway_add_exactly(Query *query);

#endif
