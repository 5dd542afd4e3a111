/*
 * Appending rows to a table that has a partition for each value of a column.
 */
#ifndef DLT_ROUTER_H
#define DLT_ROUTER_H

#include "write/target.h"
#include "write/writer.h"

typedef struct Router Router;

extern Router *router_begin(const Target *target, Tally *tally);
extern void router_put(Router *router, TupleTableSlot *row);
extern void router_end(Router *router);

#endif
