/*
 * Trying definitions out without holding anybody up.
 *
 * A dry run goes through the same code as a real definition, so that it tells the truth, in a
 * transaction or subtransaction that can only be rolled back.  Since nobody will ever see what it
 * does, it needs no lock to protect them.  It must only keep from writing the rows that they write,
 * and from the server's commands that lock by themselves.  So it "spares" all relations that other
 * transactions can see: catalog/overlay.c keeps its changes to our catalog in memory, and
 * util/twin.c stands in for its DDL.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "util/dry_run.h"
#include "util/extension.h"

typedef struct DryRun
{
	MemoryContext context; /* goes when the run is rolled back */
	MemoryContextCallback at_end;
	SubTransactionId level;
	Snapshot snapshot;
	List *emptied;
} DryRun;

static DryRun *current = NULL;

CHECKED_FUNCTION_INFO_V1(dlt_begin_dry_run);

static void
forget_run(void *arg)
{
	current = NULL;
}

static void
refuse_commit(void)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
			errmsg("cannot commit a dry run"), errhint("Roll it back."));
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (current != NULL && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE))
		refuse_commit();
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	if (current != NULL && event == SUBXACT_EVENT_PRE_COMMIT_SUB && id == current->level)
		refuse_commit();
}

/* Make the rest of the current transaction or subtransaction a dry run. */
void
dry_run_begin(void)
{
	static bool is_registered = false;
	MemoryContext context;
	DryRun *run;

	if (current != NULL)
		return;
	if (!is_registered)
	{
		RegisterXactCallback(at_transaction_end, NULL);
		RegisterSubXactCallback(at_subtransaction_end, NULL);
	}
	is_registered = true;
	context = AllocSetContextCreate(CurTransactionContext, "dlt dry run", ALLOCSET_DEFAULT_SIZES);
	run = MemoryContextAlloc(context, sizeof(DryRun));
	*run = (DryRun){context,
					{forget_run},
					GetCurrentSubTransactionId(),
					RegisterSnapshotOnOwner(GetLatestSnapshot(), CurTransactionResourceOwner)};
	MemoryContextRegisterResetCallback(context, &run->at_end);
	current = run;
}

bool
dry_run_is_on(void)
{
	return current != NULL;
}

MemoryContext
dry_run_context(void)
{
	return current->context;
}

/* No lock keeps our catalog still, so it is read as it was when the run began. */
Snapshot
dry_run_snapshot(void)
{
	return current->snapshot;
}

/* Is this a dry run, and the relation one that other transactions can see? */
bool
dry_run_spares(Oid relid)
{
	Relation relation = current != NULL ? try_relation_open(relid, AccessShareLock) : NULL;
	bool is_shared = relation != NULL && relation->rd_createSubid == InvalidSubTransactionId;

	if (relation != NULL)
		relation_close(relation, NoLock);
	return is_shared;
}

/* From now on a spared table counts as empty. */
void
dry_run_note_emptied(Oid relid)
{
	MemoryContext previous = MemoryContextSwitchTo(current->context);

	current->emptied = list_append_unique_oid(current->emptied, relid);
	MemoryContextSwitchTo(previous);
}

bool
dry_run_has_emptied(Oid relid)
{
	return current != NULL && list_member_oid(current->emptied, relid);
}

/* The mode to lock a relation in, where a real definition takes this one. */
LOCKMODE
dry_run_lock_mode(LOCKMODE mode)
{
	return current != NULL ? AccessShareLock : mode;
}

Datum
dlt_begin_dry_run(PG_FUNCTION_ARGS)
{
	dry_run_begin();
	PG_RETURN_VOID();
}
