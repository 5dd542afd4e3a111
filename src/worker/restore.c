/*
 * Keeping pipelines still while a dump is being restored.
 *
 * A restore may load a schedule or a running update long before the positions, rows and triggers
 * that go with it, and nothing marks its end.  But only a restore fires triggers on our catalog,
 * and its connections all stay until the last trigger has been created.  So the one that loads such
 * a row takes a lock for the rest of its session, and the scheduler starts nothing meanwhile.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lock.h"

#include "util/compat.h"
#include "util/role.h"
#include "worker/restore.h"

/* The server's advisory locks are of the kinds 1 and 2. */
#define ADVISORY_KIND 0x646C

PG_FUNCTION_INFO_V1(dlt_note_restore);

/* Only an advisory lock outlasts an error in its session, and psql goes on after one. */
static LOCKTAG
restore_tag(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, internal_schema(), 0, ADVISORY_KIND);
	return tag;
}

/* If not, none gets to load a pipeline before this transaction ends. */
bool
restore_is_under_way(void)
{
	LOCKTAG tag = restore_tag();

	return LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL;
}

/* A session that starts a pipeline has finished any restore of its own. */
void
restore_end(void)
{
	LOCKTAG tag = restore_tag();

	if (LockHeldByMe(&tag, ShareLock, false))
		(void) LockRelease(&tag, ShareLock, true);
}

Datum
dlt_note_restore(PG_FUNCTION_ARGS)
{
	LOCKTAG tag = restore_tag();

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is only for the triggers that dlt creates"));
	if (!LockHeldByMe(&tag, ShareLock, false))
		(void) LockAcquire(&tag, ShareLock, true, false);
	return PointerGetDatum(NULL);
}
