/*
 * A hop that the server's executor makes, for all of its rows at once.
 */
#ifndef DLT_SPOOL_H
#define DLT_SPOOL_H

#include "ivm/join/chain.h"

typedef struct Spool Spool;

/* Called when the chain's wide row holds a result. */
typedef void (*SpoolCallback)(int64 weight, void *arg);

extern Spool *spool_create(Joiner *joiner, const ChainPlan *plan, const Hop *hop);
extern void spool_put(Spool *spool, TupleTableSlot *wide_row, int64 weight);
extern void spool_join(Spool *spool, TupleTableSlot *wide_row, SpoolCallback callback, void *arg);

#endif
