/*
 * Weighted rows in memory.
 */
#ifndef DLT_ROWSET_H
#define DLT_ROWSET_H

#include "common/hashfn.h"

#include "util/query.h"
#include "util/row.h"

typedef struct SetRow
{
	int64 weight; /* 0 if its copies have cancelled */
	int number;	  /* its place in the set */
	uint32 hash;
	struct SetRow *next; /* in its bucket */
	bool *nulls;
	Datum values[FLEXIBLE_ARRAY_MEMBER];
} SetRow;

typedef struct RowSet
{
	MemoryContext context;
	TupleDesc desc;
	RowKey *identity;
	bool is_full; /* it has outgrown its memory and let all rows go */
	int count;
	int capacity;
	SetRow **rows;	  /* in the order they first came */
	SetRow **buckets; /* as many as the capacity */
	MemoryContext row_context;
	Size max_bytes;
} RowSet;

/* The hash of an integer key is that integer, so it has to be mixed to pick a bucket. */
static inline uint32
mix_row_hash(uint64 hash)
{
	return murmurhash32((uint32) hash ^ (uint32) ((hash >> 32) * 0x9E3779B1));
}

extern RowSet *row_set_create(TupleDesc desc, RowMatch match);
extern RowSink row_set_netting_sink(RowSet *set);
extern RowSink row_set_listing_sink(RowSet *set);
extern SetRow *row_set_find(const RowSet *set, const Datum *values, const bool *nulls);
extern void row_set_read(const RowSet *set, RowSink sink);
extern void row_set_free(RowSet *set);

#endif
