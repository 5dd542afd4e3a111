/*
 * Looking rows in memory up by a hash of their keys.
 *
 * A scan gives the rows whose hash is that of the given values.  The join's conditions then tell
 * the true partners.  Keys that have no hash are left to those conditions as well.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"

#include "ivm/join/hash.h"
#include "ivm/step/expr.h"
#include "util/compat.h"

#define NO_ROW (-1)

typedef struct HashedKey
{
	int position; /* among the scan's keys */
	FmgrInfo function;
	Oid collation;
} HashedKey;

typedef struct Link
{
	uint32 hash;
	int next;
} Link;

/* A set's rows by the hash of some expressions.  Scans that hash the same ones share it. */
typedef struct HashTable
{
	const RowSet *set;
	List *hashes; /* for each key, the call of its hash function on the value */
	uint32 mask;
	int *buckets;
	Link *links; /* by the rows' numbers */
} HashTable;

struct HashScan
{
	const HashTable *table;
	int key_count;
	HashedKey *keys;
	uint32 hash;
	int next;
};

static inline uint32
combine(uint32 hash, Datum key_hash)
{
	return pg_rotate_left32(hash, 1) ^ DatumGetUInt32(key_hash);
}

/*
 * Hash the keys of the row in the context.  Returns false if one is null: the row has no partner.
 */
static bool
hash_row(List *states, ExprContext *context, uint32 *hash)
{
	*hash = 0;
	ResetExprContext(context);
	foreach_ptr(ExprState, state, states)
	{
		bool is_null;

		*hash = combine(*hash, ExecEvalExprSwitchContext(state, context, &is_null));
		if (is_null)
			return false;
	}
	return true;
}

static void
fill_table(HashTable *table)
{
	const RowSet *set = table->set;
	TupleTableSlot *slot = MakeSingleTupleTableSlot(set->desc, &TTSOpsVirtual);
	ExprContext *context = CreateStandaloneExprContext();
	List *states = ExecInitExprList((List *) expr_plan((Node *) table->hashes, set->desc), NULL);

	table->mask = pg_nextpower2_32(set->count * 2 + 1) - 1;
	table->buckets = palloc(sizeof(int) * (table->mask + 1));
	table->links = palloc(sizeof(Link) * set->count);
	memset(table->buckets, NO_ROW, sizeof(int) * (table->mask + 1));
	context->ecxt_scantuple = ExecStoreAllNullTuple(slot);

	/* Each row goes to the front of its bucket, so this leaves them in the set's order. */
	for (int i = set->count - 1; i >= 0; i--)
	{
		const SetRow *row = set->rows[i];
		Link *link = &table->links[i];

		CHECK_FOR_INTERRUPTS();
		if (row->weight == 0)
			continue;
		memcpy(slot->tts_values, row->values, sizeof(Datum) * set->desc->natts);
		memcpy(slot->tts_isnull, row->nulls, sizeof(bool) * set->desc->natts);
		if (!hash_row(states, context, &link->hash))
			continue;
		link->next = table->buckets[link->hash & table->mask];
		table->buckets[link->hash & table->mask] = i;
	}
	FreeExprContext(context, true);
	ExecDropSingleTupleTableSlot(slot);
}

static const HashTable *
get_table(Joiner *joiner, const RowSet *set, List *hashes)
{
	MemoryContext previous;
	HashTable *table;

	foreach_ptr(HashTable, known, joiner->hashes)
	{
		if (known->set == set && equal(known->hashes, hashes))
			return known;
	}
	previous = MemoryContextSwitchTo(joiner->context);
	table = palloc0(sizeof(HashTable));
	table->set = set;
	table->hashes = copyObject(hashes);
	fill_table(table);
	joiner->hashes = lappend(joiner->hashes, table);
	MemoryContextSwitchTo(previous);
	return table;
}

/*
 * Begin a scan of a set by keys over its columns.  The hash table is built now, unless the joiner
 * has it.  Rows whose copies have cancelled are left out.
 */
HashScan *
hash_scan_begin(Joiner *joiner, const RowSet *set, List *keys)
{
	HashScan *scan = palloc0(sizeof(HashScan));
	List *hashes = NIL;

	scan->keys = palloc(sizeof(HashedKey) * list_length(keys));
	foreach_ptr(ProbeKey, key, keys)
	{
		HashedKey *hashed = &scan->keys[scan->key_count];
		RegProcedure value_function;
		RegProcedure given_function;
		Node *hash;

		if (!key->is_hashable ||
			!get_op_hash_functions(key->opno, &value_function, &given_function))
			continue;
		hashed->position = foreach_current_index(key);
		hashed->collation = key->collation;
		fmgr_info(given_function, &hashed->function);
		scan->key_count++;
		hash = (Node *) makeFuncExpr(value_function, INT4OID, list_make1(key->value), InvalidOid,
									 key->collation, COERCE_EXPLICIT_CALL);
		if (key->guards != NIL)
			hash = make_case((Node *) make_ands_explicit(key->guards), hash, NULL);
		hashes = lappend(hashes, hash);
	}
	scan->table = get_table(joiner, set, hashes);
	return scan;
}

/* Go back to the first row for the same values. */
void
hash_scan_rewind(HashScan *scan)
{
	scan->next = scan->table->buckets[scan->hash & scan->table->mask];
}

/*
 * Go to the rows for the given values: one for each key, and none null.  Call in a short-lived
 * memory context.
 */
void
hash_scan_seek(HashScan *scan, const Datum *given)
{
	scan->hash = 0;
	for (int i = 0; i < scan->key_count; i++)
	{
		HashedKey *key = &scan->keys[i];

		scan->hash = combine(
			scan->hash, FunctionCall1Coll(&key->function, key->collation, given[key->position]));
	}
	hash_scan_rewind(scan);
}

/* Return the next row that has the sought hash, or NULL at the end. */
const SetRow *
hash_scan_next(HashScan *scan)
{
	while (scan->next != NO_ROW)
	{
		int number = scan->next;
		const Link *link = &scan->table->links[number];

		scan->next = link->next;
		if (link->hash == scan->hash)
			return scan->table->set->rows[number];
	}
	return NULL;
}
