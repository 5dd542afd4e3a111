/*
 * Netting rows with signed weights.
 */
#ifndef DLT_NET_H
#define DLT_NET_H

#include "util/query.h"
#include "util/row.h"

typedef struct Netter Netter;

/* One distinct row, and how many copies of it come (above 0) or go (below). */
typedef struct NetRow
{
	TupleTableSlot *row;
	int64 weight;
	uint64 key_hash;
	ItemPointer stored_at; /* for a stored row that goes; else NULL */
} NetRow;

/* Called in a memory context that is reset before the next row. */
typedef void (*NetCallback)(const NetRow *net, void *arg);

extern TupleDesc weighted_desc(TupleDesc desc);
extern int64 row_weight(TupleTableSlot *row);

extern Netter *net_begin(TupleDesc desc, const RowKey *key);
extern void net_keep_order(Netter *netter);
extern void net_put(Netter *netter, TupleTableSlot *row, int64 weight);
extern void net_put_stored(Netter *netter, TupleTableSlot *row, ItemPointer tid);
extern RowSink net_sink(Netter *netter);
extern RowSink net_weighted_sink(Netter *netter);
extern void net_finish(Netter *netter, NetCallback callback, void *arg);

#endif
