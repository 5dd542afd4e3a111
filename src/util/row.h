/*
 * Hashing and comparing rows.
 */
#ifndef DLT_ROW_H
#define DLT_ROW_H

#include "executor/tuptable.h"
#include "nodes/pg_list.h"
#include "utils/typcache.h"

/* A hash reads this many columns at most, since an index must pass them to a function. */
#define MAX_HASHED_COLUMNS 64

typedef enum RowMatch
{
	MATCH_IMAGE, /* the same bytes; works for every type */
	MATCH_VALUE	 /* equal as GROUP BY sees it, or the same bytes if the type has no equality */
} RowMatch;

/* Some columns of a row, and what makes two rows agree on them.  NULL agrees with NULL. */
typedef struct RowKey
{
	TupleDesc desc;
	RowMatch match;
	int count;
	int *columns;			/* counted from 0 */
	TypeCacheEntry **types; /* NULL for a column that is matched by its bytes */
} RowKey;

/* Before 16, ItemPointerIsValid() draws a warning when given the address of a variable. */
static inline bool
tid_is_valid(const ItemPointerData *tid)
{
	return tid != NULL && tid->ip_posid != InvalidOffsetNumber;
}

/* A valid ctid is above 0, and they sort in the table's order. */
static inline int64
tid_to_int64(ItemPointer tid)
{
	return ((int64) ItemPointerGetBlockNumber(tid) << 16) | ItemPointerGetOffsetNumber(tid);
}

static inline ItemPointerData
tid_from_int64(int64 number)
{
	ItemPointerData tid;

	ItemPointerSet(&tid, (BlockNumber) (number >> 16), (OffsetNumber) (number & 0xFFFF));
	return tid;
}

extern RowKey *row_key_create(TupleDesc desc, List *columns, RowMatch match);
extern List *row_first_columns(int count);
extern uint64 row_key_hash(const RowKey *key, const Datum *values, const bool *nulls);
extern uint32 row_rough_hash(TupleTableSlot *row, int first, int end);
extern bool row_key_equal_values(const RowKey *key, const Datum *a, const bool *a_nulls,
								 const Datum *b, const bool *b_nulls);
extern bool row_key_equal(const RowKey *key, TupleTableSlot *a, TupleTableSlot *b);
extern bool type_can_match_by_value(Oid type);

extern void row_store(TupleTableSlot *to, TupleTableSlot *from, int count);

#endif
