/*
 * Deltas: how a step's rows have changed, as rows with a signed weight.
 */
#ifndef DLT_DELTA_H
#define DLT_DELTA_H

#include "lib/hyperloglog.h"

#include "write/net.h"

/* Up to this many rows, a delta that is stored is always netted. */
#define SMALL_DELTA 2000

typedef struct Delta
{
	TupleDesc desc;		   /* with the weight last */
	Tuplestorestate *rows; /* NULL if they go straight to the reader */
	RowSink reader;
	TupleTableSlot *slot;
	bool has_positives;
	bool has_negatives;
	bool is_netted;
	bool is_named;
	hyperLogLogState distinct;
} Delta;

extern Delta *delta_create(TupleDesc desc);
extern Delta *delta_create_streaming(TupleDesc desc, RowSink reader);
extern void delta_put(Delta *delta, TupleTableSlot *row, int64 weight);
extern void delta_put_netted(const NetRow *net, void *delta);
extern RowSink delta_sink(Delta *delta);
extern bool delta_is_empty(const Delta *delta);
extern void delta_read(const Delta *delta, RowSink sink);
extern bool delta_is_worth_netting(Delta *delta);
extern void delta_net(Delta *delta, TupleDesc desc);
extern void delta_out_of_step(void);

#endif
