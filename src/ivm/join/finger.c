/*
 * Finger search in a B-tree: finding a key by stepping on from the one before.
 *
 * With serial keys, what changes is mostly the newest rows and the oldest, so the keys that are
 * looked up rise in small steps.  Stepping along the index's leaves is then several times as fast
 * as a descent for each.  The finger watches the keys, and comes into play after a run of such
 * steps. Whenever a key proves far away it lets go, and waits for a run that is twice as long.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/itup.h"
#include "access/relscan.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "ivm/join/finger.h"
#include "ivm/step/choice.h"
#include "util/compat.h"

/* A key that is at most this much above the one before continues a run. */
#define MAX_GAP 64

#define FIRST_RUN 4
#define LONGEST_RUN 1024

/* Stepping over more entries than this takes longer than a descent. */
#define MAX_STEPS 40

struct Finger
{
	Relation table;
	Relation index;
	Snapshot snapshot;
	int16 given_length;
	ScanKeyData at_least; /* the condition that the scan begins with */

	int64 key; /* the last that was sought */
	int run;   /* how many keys in a row have been near the one before */
	int needed_run;

	IndexScanDesc scan; /* NULL until it is first needed */
	bool is_placed;		/* the scan is at the first entry not yet taken, or past the last */
	bool is_at_end;
	int64 entry; /* that entry's key */
};

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static inline int64
integer_value(Datum value, int16 length)
{
	if (length == sizeof(int64))
		return DatumGetInt64(value);
	return length == sizeof(int32) ? DatumGetInt32(value) : DatumGetInt16(value);
}

/*
 * Make a finger for keys of the given type in an index's first column.  NULL unless both are
 * integers, and the index is ascending.
 */
Finger *
finger_create_for_index(Relation table, Relation index, Oid given_type, Snapshot snapshot)
{
	Oid type = index->rd_opcintype[0];
	Finger *finger;

	if (index->rd_opfamily[0] != INTEGER_BTREE_FAM_OID || index->rd_indoption[0] != 0 ||
		!is_integer(given_type))
		return NULL;

	finger = palloc(sizeof(Finger));
	*finger = (Finger){table, index, snapshot, get_typlen(given_type), .needed_run = FIRST_RUN};
	ScanKeyEntryInitialize(&finger->at_least, 0, 1, BTGreaterEqualStrategyNumber, given_type,
						   InvalidOid,
						   get_opcode(get_opfamily_member(INTEGER_BTREE_FAM_OID, type, given_type,
														  BTGreaterEqualStrategyNumber)),
						   (Datum) 0);
	return finger;
}

/* Make a finger for a lookup.  NULL unless that is by equality on one integer column. */
Finger *
finger_create(Relation table, const IndexChoice *choice, Snapshot snapshot)
{
	const IndexCondition *condition = linitial(choice->conditions);

	if (list_length(choice->conditions) > 1 || condition->key->strategy != BTEqualStrategyNumber)
		return NULL;
	return finger_create_for_index(table, choice->index,
								   getBaseType(exprType(condition->key->given)), snapshot);
}

static void
step(Finger *finger)
{
	IndexScanDesc scan = finger->scan;
	bool is_null = true;

	/* Nulls come last, and do not meet the scan's condition. */
	if (index_getnext_tid(scan, ForwardScanDirection) != NULL)
		finger->entry = integer_value(index_getattr(scan->xs_itup, 1, scan->xs_itupdesc, &is_null),
									  TupleDescAttr(scan->xs_itupdesc, 0)->attlen);
	finger->is_at_end = is_null;
}

static void
descend(Finger *finger, Datum given)
{
	if (finger->scan == NULL)
	{
		finger->scan = index_beginscan(finger->table, finger->index, finger->snapshot, NULL, 1, 0);
		finger->scan->xs_want_itup = true;
	}
	finger->at_least.sk_argument = given;
	index_rescan(finger->scan, &finger->at_least, 1, NULL, 0);
	finger->is_placed = true;
	step(finger);
}

/*
 * Try to get to the entries of a key, which finger_next() then gives.  If this returns false, the
 * caller is to look the key up in the usual way.  Call both in a lasting memory context.
 */
bool
finger_seek(Finger *finger, Datum given)
{
	int64 key = integer_value(given, finger->given_length);
	bool has_risen = key > finger->key;
	bool is_near = has_risen && (uint64) key - (uint64) finger->key <= MAX_GAP;

	/* The scan may already be past this key's entries. */
	if (key == finger->key)
		return false;
	finger->key = key;
	finger->run = is_near ? Min(finger->run + 1, LONGEST_RUN) : 0;
	finger->is_placed &= has_risen;

	if (!finger->is_placed)
	{
		if (!choice(finger->run >= finger->needed_run))
			return false;
		descend(finger, given);
	}
	for (int steps = 0; !finger->is_at_end && finger->entry < key; steps++)
	{
		if (steps == MAX_STEPS)
		{
			finger->is_placed = false;
			finger->run = 0;
			finger->needed_run = Min(finger->needed_run * 2, LONGEST_RUN);
			return false;
		}
		step(finger);
	}
	return true;
}

/* Fetch the next visible row of the key into the slot. */
bool
finger_next(Finger *finger, TupleTableSlot *slot)
{
	bool is_found = false;

	while (!is_found && !finger->is_at_end && finger->entry == finger->key)
	{
		CHECK_FOR_INTERRUPTS();
		is_found = index_fetch_heap(finger->scan, slot);
		step(finger);
	}
	return is_found;
}

void
finger_end(Finger *finger)
{
	if (finger->scan != NULL)
		index_endscan(finger->scan);
}
