/*
 * The size of the server's lock table, which work on many partitions runs up against.
 *
 * A standby takes each AccessExclusiveLock that the primary took, holds it until that transaction
 * ends, and shuts down if it has no slot for it.  Its table is at least as large as ours, so ours
 * normally fills first.  Whoever releases such locks early has to count them here instead.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/twophase.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "util/compat.h"
#include "util/slots.h"

/*
 * The table grows into shared memory that was reserved for a second holder of each lock.  With one
 * holder each it has room for over 1.5 times its nominal size; we leave some of that to others.
 */
#define USABLE_SHARE 1.3

typedef struct Expected
{
	Oid relid;
	int64 count;
} Expected;

typedef struct Taken
{
	TransactionId xid; /* of the subtransaction, whose abort frees them */
	int64 count;
} Taken;

typedef struct Account
{
	List *expected;
	List *taken;
	MemoryContextCallback at_end;
} Account;

static Account *account = NULL; /* in TopTransactionContext */

static void
forget_account(void *arg)
{
	account = NULL;
}

/* Returns the context to switch back to. */
static MemoryContext
open_account(void)
{
	MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);

	if (account == NULL)
	{
		account = palloc0(sizeof(Account));
		account->at_end.func = forget_account;
		MemoryContextRegisterResetCallback(TopTransactionContext, &account->at_end);
	}
	return previous;
}

static int64
holders(void)
{
	return (int64) MaxBackends + max_prepared_xacts;
}

/* How many locks one transaction can count on, if the others are modest. */
int64
slots_available(void)
{
	return (int64) (USABLE_SHARE * (double) (max_locks_per_xact * holders()));
}

/* For ereport(). */
int
slots_hint(int64 needed)
{
	int64 setting = (needed + holders() - 1) / holders();

	return errhint("Raise max_locks_per_transaction from %d to at least " INT64_FORMAT
				   ", on standbys first, and restart.",
				   max_locks_per_xact, Max(setting, (int64) max_locks_per_xact + 1));
}

static void
expect(Oid relid, int64 count)
{
	MemoryContext previous = open_account();
	Expected *found = NULL;

	foreach_ptr(Expected, expected, account->expected)
	{
		if (expected->relid == relid)
			found = expected;
	}
	if (found == NULL)
	{
		found = palloc0(sizeof(Expected));
		found->relid = relid;
		account->expected = lappend(account->expected, found);
	}
	found->count = Max(found->count, count);
	MemoryContextSwitchTo(previous);
}

/* Note that this transaction may lock so many partitions of a table, and their TOAST tables. */
void
slots_expect_writing(Oid relid, int partitions)
{
	expect(relid, (int64) partitions * 2);
}

/* The same for a query, which locks their indexes.  The caller has the table locked. */
void
slots_expect_reading(Oid relid, int partitions)
{
	Relation table = table_open(relid, NoLock);

	expect(relid, (int64) partitions * (1 + list_length(RelationGetIndexList(table))));
	table_close(table, NoLock);
}

/* For an error context callback: the server names the setting, but not the value that it needs. */
void
slots_explain_error(void *arg)
{
	int64 needed = 0;

	if (account == NULL || geterrcode() != ERRCODE_OUT_OF_MEMORY)
		return;
	foreach_ptr(Expected, expected, account->expected)
		needed += expected->count;
	if (needed > max_locks_per_xact * holders())
		(void) slots_hint(needed);
}

/* The locks taken from here on last only until the result is passed to slots_give_back(). */
ResourceOwner
slots_borrow(void)
{
	ResourceOwner outer = CurrentResourceOwner;

	CurrentResourceOwner = ResourceOwnerCreate(outer, "dlt borrowed locks");
	return outer;
}

void
slots_give_back(ResourceOwner outer)
{
	ResourceOwner inner = CurrentResourceOwner;

	/* As for an abort, since a commit would hand the locks to the outer owner. */
	CurrentResourceOwner = outer;
	ResourceOwnerRelease(inner, RESOURCE_RELEASE_BEFORE_LOCKS, false, false);
	ResourceOwnerRelease(inner, RESOURCE_RELEASE_LOCKS, false, false);
	ResourceOwnerRelease(inner, RESOURCE_RELEASE_AFTER_LOCKS, false, false);
	ResourceOwnerDelete(inner);
}

int64
slots_taken_on_standby(void)
{
	int64 count = 0;

	foreach_ptr(Taken, taken, account ? account->taken : NIL)
	{
		if (TransactionIdIsCurrentTransactionId(taken->xid))
			count += taken->count;
	}
	return count;
}

/*
 * Count locks that are about to be taken and released early.  Only one transaction in the cluster
 * at a time may have more than its own share of them, so this can wait.
 */
void
slots_take_on_standby(int64 count)
{
	MemoryContext previous;
	Taken *taken;

	if (slots_taken_on_standby() + count > max_locks_per_xact)
		LockSharedObject(RelationRelationId, InvalidOid, 0, ExclusiveLock);

	previous = open_account();
	taken = palloc(sizeof(Taken));
	*taken = (Taken){GetCurrentTransactionId(), count};
	account->taken = lappend(account->taken, taken);
	MemoryContextSwitchTo(previous);
}
