/*
 * Following the chunks of TimescaleDB's hypertables.
 *
 * A chunk is a child of its hypertable, but comes and goes without event triggers.  TimescaleDB
 * gives a new one a copy of our row trigger, and we complete its triggers when that first fires.
 * Nothing tells of a dropped one, so the catalog lists each chunk that was written or read, and a
 * refresh logs a mark if one of those is gone.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/buffer.h"
#include "capture/extensions.h"
#include "capture/hypertable.h"
#include "capture/member.h"
#include "catalog/chunk.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"

/*
 * Does the catalog list chunks?  Another version's may not; the first refresh after ALTER EXTENSION
 * makes the list.
 */
static bool
chunks_are_followed(void)
{
	return extensions_have_timescale() && extension_is_current();
}

static bool
anyone_may_use_trigger(void)
{
	return DatumGetBool(DirectFunctionCall3(
		has_function_privilege_name_id, CStringGetDatum("public"),
		ObjectIdGetDatum(internal_function("capture")), CStringGetTextDatum("EXECUTE")));
}

/*
 * Grant PUBLIC the use of the capture function, if TimescaleDB is installed.
 *
 * TimescaleDB copies the trigger as the hypertable's owner, so without this right an INSERT that
 * needs a new chunk would fail.  The function heeds only triggers with our reserved names.
 */
void
hypertable_allow_new_chunks(void)
{
	SavedRole saved;

	if (!extensions_have_timescale() || anyone_may_use_trigger())
		return;
	role_enter_internal(&saved);
	ddl_run_sql("GRANT EXECUTE ON FUNCTION %s.capture() TO PUBLIC", INTERNAL_SCHEMA);
	role_leave(&saved);
}

/* Before a writer first captures a member's rows, list the member if it is a new chunk. */
void
hypertable_note_chunk(const Source *source, Oid member)
{
	if (member == source->relid || !chunks_are_followed() || !table_is_hypertable(source->relid) ||
		list_member_oid(chunk_list(source->id), member))
		return;
	chunk_add(source->id, member);

	/* If this is rolled back, the next change must come here again. */
	CacheInvalidateRelcacheByRelid(member);

	/* The transaction that makes a chunk has it to itself.  Failing that, a refresh sees to it. */
	if (CheckRelationOidLockedByMe(member, ShareRowExclusiveLock, true))
		member_add_triggers(source->id, source->relid, member);
}

/* Remove chunks from the list, once their loss has been logged. */
void
hypertable_forget_chunks(int32 source_id, List *relids)
{
	if (chunks_are_followed())
		chunk_remove(source_id, relids);
}

void
hypertable_forget_all_chunks(int32 source_id)
{
	if (chunks_are_followed())
		chunk_remove(source_id, chunk_list(source_id));
}

/* Has a listed chunk been dropped, which the log has yet to show? */
bool
hypertable_has_lost_chunks(int32 source_id)
{
	if (!chunks_are_followed())
		return false;
	foreach_oid(chunk, chunk_list(source_id))
	{
		if (get_rel_relkind(chunk) == '\0')
			return true;
	}
	return false;
}

/*
 * Before a refresh reads a table, log the loss of any chunk, and keep the others from being dropped
 * until the transaction ends.  Returns whether the table is a hypertable with a log.
 */
bool
hypertable_follow_chunks(Oid root)
{
	Source *source = table_is_hypertable(root) ? source_by_relid(root) : NULL;
	List *known;
	List *chunks;
	List *lost;
	Log log;

	if (source == NULL || !log_find(source->id, &log))
		return false;
	foreach_oid(member, member_list(root))
		LockRelationOid(member, AccessShareLock);

	/* In this order, so that a chunk which is made meanwhile does not look lost. */
	known = chunk_list(source->id);
	InvalidateCatalogSnapshot();
	chunks = list_delete_first(member_list(root));
	foreach_oid(chunk, list_difference_oid(chunks, known))
		chunk_add(source->id, chunk);
	lost = list_difference_oid(known, chunks);
	if (lost != NIL)
	{
		chunk_remove(source->id, lost);
		buffer_add_mark(&log, MARK_REMOVED);
	}
	return true;
}
