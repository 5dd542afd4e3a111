/*
 * Telling when a dump is being restored.
 *
 * A restore may load a schedule or a running update long before the positions, rows and triggers
 * that go with it, and nothing marks its end.  But its connections all stay until the last trigger
 * has been created.  So the one that loads our catalog takes a lock for the rest of its session,
 * and the scheduler starts nothing meanwhile.
 *
 * When data is restored into a schema that was restored before it, our triggers are already there.
 * The catalog that comes with the rows accounts for them, so the triggers must let them pass.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/guc.h"

#include "util/compat.h"
#include "util/restore.h"
#include "util/role.h"
#include "util/sequence.h"

/* The server's advisory locks are of the kinds 1 and 2. */
#define ADVISORY_KIND 0x646C

/* The next value of the catalog's sequence when this session took the lock; 1 for a new one. */
static int64 first_object_id = 1;

/*
 * Return the restore lock's tag.  It is advisory because only such a lock outlasts an error in its
 * session, and psql goes on after one.
 */
static LOCKTAG
restore_tag(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, internal_schema(), 0, ADVISORY_KIND);
	return tag;
}

static int64
next_object_id(void)
{
	return sequence_take(internal_relation("object_id"), 0);
}

/* Is this session running a dump?  Every form of dump opens with these settings. */
bool
restore_runs_here(void)
{
	return !check_function_bodies && namespace_search_path[0] == '\0';
}

static bool
has_begun_here(void)
{
	LOCKTAG tag = restore_tag();

	return LockHeldByMe(&tag, ShareLock, false);
}

/* Keep pipelines still until this session ends. */
void
restore_begin(void)
{
	LOCKTAG tag = restore_tag();

	if (has_begun_here())
		return;
	first_object_id = next_object_id();
	(void) LockAcquire(&tag, ShareLock, true, false);
}

/* Release this session's restore lock.  One that starts a pipeline has finished its restore. */
void
restore_end(void)
{
	LOCKTAG tag = restore_tag();

	if (has_begun_here())
		(void) LockRelease(&tag, ShareLock, true);
}

/*
 * Is another session restoring our catalog?  If not, none can begin before this transaction ends.
 * The mode conflicts with a restore's, but not with itself.
 */
bool
restore_is_under_way(void)
{
	LOCKTAG tag = restore_tag();

	return LockAcquire(&tag, RowExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL;
}

/* Like restore_is_under_way(), but it keeps no lock. */
static bool
has_begun_elsewhere(void)
{
	LOCKTAG tag = restore_tag();

	if (restore_is_under_way())
		return true;
	(void) LockRelease(&tag, RowExclusiveLock, false);
	return false;
}

/* Is any session restoring our catalog, this one included? */
bool
restore_has_begun(void)
{
	return has_begun_here() || has_begun_elsewhere();
}

/*
 * Do the rows that this session is writing come from the same dump as the catalog?
 *
 * pg_restore runs nothing but the dump.  On several connections it may set the sequences before
 * all rows are in, and PGAPPNAME can hide its name, so it is also known by its other connections.
 * A script has one connection, and may go on to statements of the user's own; but it sets the
 * sequences once all its rows are in.
 */
bool
restore_is_loading_rows(void)
{
	if (!restore_runs_here())
		return false;
	if (has_begun_elsewhere())
		return true;
	return has_begun_here() &&
		   (strcmp(application_name, "pg_restore") == 0 || next_object_id() == first_object_id);
}
