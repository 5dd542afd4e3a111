/*
 * The size of the server's lock table, which work on many partitions or datasets runs up against.
 *
 * A standby takes each AccessExclusiveLock on a relation that the primary took, holds it until that
 * transaction ends, and shuts down if it has no slot for it.  Its table is at least as large as
 * ours, so ours fills first, provided that no such lock is ever released early.
 *
 * Callers note how many locks they expect to take, so that an error can suggest a setting.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/twophase.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "util/compat.h"
#include "util/locks.h"

/*
 * The table grows into shared memory that was reserved for a second holder of each lock.  With one
 * holder each it has room for over 1.5 times its nominal size; we leave some of that to others.
 */
#define USABLE_SHARE 1.3

/* Ample for making an ordinary dataset: its table, views and log, and their indexes and types. */
#define LOCKS_PER_DATASET 24

typedef struct Expected
{
	Oid relid; /* InvalidOid for the datasets themselves */
	int64 count;
} Expected;

/* In TopTransactionContext. */
static List *tables = NIL;

static void
forget_tables(void *arg)
{
	tables = NIL;
}

static int64
holders(void)
{
	return (int64) MaxBackends + max_prepared_xacts;
}

/* How many locks one transaction can count on, if the others are modest. */
int64
locks_available(void)
{
	return (int64) (USABLE_SHARE * (double) (max_locks_per_xact * holders()));
}

/* An errhint() that gives the setting for so many locks. */
int
locks_hint(int64 needed)
{
	int64 setting = (needed + holders() - 1) / holders();

	return errhint("Raise max_locks_per_transaction from %d to at least " INT64_FORMAT
				   ", on standbys first, and restart.",
				   max_locks_per_xact, Max(setting, (int64) max_locks_per_xact + 1));
}

/* Note that this transaction may take so many locks for a table, unless more are noted already. */
static void
expect(Oid relid, int64 count)
{
	MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);
	Expected *found = NULL;

	if (tables == NIL)
	{
		MemoryContextCallback *at_end = palloc0(sizeof(MemoryContextCallback));

		at_end->func = forget_tables;
		MemoryContextRegisterResetCallback(TopTransactionContext, at_end);
	}
	foreach_ptr(Expected, expected, tables)
	{
		if (expected->relid == relid)
			found = expected;
	}
	if (found == NULL)
	{
		found = palloc0(sizeof(Expected));
		found->relid = relid;
		tables = lappend(tables, found);
	}
	found->count = Max(found->count, count);
	MemoryContextSwitchTo(previous);
}

/* Note that this transaction may lock so many partitions of a table, and their TOAST tables. */
void
locks_expect_writing(Oid relid, int partitions)
{
	expect(relid, (int64) partitions * 2);
}

/* Note that a query may lock so many partitions and their indexes.  The table is locked. */
void
locks_expect_reading(Oid relid, int partitions)
{
	Relation table = table_open(relid, NoLock);

	expect(relid, (int64) partitions * (1 + list_length(RelationGetIndexList(table))));
	table_close(table, NoLock);
}

/*
 * Note that this transaction is to create so many relations, and return how many exclusive locks
 * the server will then hold.  Transactions that create many take turns, so that they do not all
 * count on the same slots.
 */
int64
locks_expect_making(Oid relid, int64 relations)
{
	int held;

	expect(relid, relations);
	if (relations > max_locks_per_xact * holders() / 10 && relations <= locks_available())
		LockSharedObject(RelationRelationId, InvalidOid, 0, ExclusiveLock);
	pfree(GetRunningTransactionLocks(&held));
	return held + relations;
}

/* Note that this transaction may define or refresh so many datasets. */
void
locks_expect_datasets(int datasets)
{
	expect(InvalidOid, (int64) datasets * LOCKS_PER_DATASET);
}

/* For an error context callback: the server names the setting, but not the value that it needs. */
void
locks_explain_error(void *arg)
{
	int64 needed = 0;

	if (geterrcode() != ERRCODE_OUT_OF_MEMORY)
		return;
	foreach_ptr(Expected, expected, tables)
		needed += expected->count;
	if (needed > max_locks_per_xact * holders())
		(void) locks_hint(needed);
}

/* The locks taken from here on last only until the result is passed to locks_give_back(). */
ResourceOwner
locks_borrow(void)
{
	ResourceOwner outer = CurrentResourceOwner;

	CurrentResourceOwner = ResourceOwnerCreate(outer, "dlt borrowed locks");
	return outer;
}

void
locks_give_back(ResourceOwner outer)
{
	ResourceOwner inner = CurrentResourceOwner;

	/* As for an abort, since a commit would hand the locks to the outer owner. */
	CurrentResourceOwner = outer;
	ResourceOwnerRelease(inner, RESOURCE_RELEASE_BEFORE_LOCKS, false, false);
	ResourceOwnerRelease(inner, RESOURCE_RELEASE_LOCKS, false, false);
	ResourceOwnerRelease(inner, RESOURCE_RELEASE_AFTER_LOCKS, false, false);
	ResourceOwnerDelete(inner);
}
