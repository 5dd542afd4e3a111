/*
 * Keeping refreshes from deadlocking with migrations.
 *
 * A migration locks one table after another, in any order, and each time all datasets below.  It
 * cannot start again, so a refresh must hold nothing while it waits for one.  Before it locks any
 * dataset, a refresh therefore takes a shared lock for each input that it does not refresh: that of
 * a plain table, or a dataset's "gate", which only migrations close.  If one of those is not free,
 * it lets the others go, waits, and starts again.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"

#include "pipeline/gate.h"
#include "util/compat.h"

/* The dataset's own lock has 0 there. */
#define GATE_SUBID 1

/* Let go of the LOCKTAGs that were passed. */
void
gate_release(List **held)
{
	foreach_ptr(LOCKTAG, tag, *held)
		(void) LockRelease(tag, AccessShareLock, false);
	*held = NIL;
}

static bool
pass(LOCKTAG wanted, List **held)
{
	bool is_free = LockAcquire(&wanted, AccessShareLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
	LOCKTAG *tag = palloc(sizeof(LOCKTAG));

	if (!is_free)
	{
		gate_release(held);
		(void) LockAcquire(&wanted, AccessShareLock, false, false);
	}
	*tag = wanted;
	*held = lappend(*held, tag);
	return is_free;
}

/*
 * Add a lock to those held.  Returns false if the others had to be let go.  Where we have a lock
 * already, a migration may be queued behind it, and the server would never call ours free.
 */
bool
gate_pass_table(Oid relid, List **held)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return CheckRelationOidLockedByMe(relid, AccessShareLock, true) || pass(tag, held);
}

LOCKTAG
gate_tag(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, GATE_SUBID);
	return tag;
}

bool
gate_pass_dataset(Oid relid, List **held)
{
	LOCKTAG tag = gate_tag(relid);

	return LockHeldByMe(&tag, AccessExclusiveLock, false) || pass(tag, held);
}

/* A migration calls this for all datasets that it may reach, before it locks any. */
void
gate_close(Oid relid)
{
	LockDatabaseObject(RelationRelationId, relid, GATE_SUBID, AccessExclusiveLock);
}
