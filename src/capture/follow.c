/*
 * Keeping capture in step with DDL on sources.
 *
 * Event triggers also fire during a restore, when the catalog may be loaded and a table's
 * triggers not yet.  So each function here does only what its own kind of command calls for,
 * and none tidies up in general.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/follow.h"
#include "capture/hypertable.h"
#include "capture/logged.h"
#include "capture/member.h"
#include "capture/readers.h"
#include "capture/trigger.h"
#include "catalog/quarantine.h"
#include "util/compat.h"
#include "util/relation.h"

static List *
sources_among(List *relids)
{
	List *sources = NIL;

	foreach_oid(relid, relids)
	{
		Source *source = source_by_relid(relid);

		if (source != NULL)
			sources = lappend(sources, source);
	}
	return sources;
}

/* Log the rows of a member that joins or leaves a source, with its writers locked out. */
static void
move_rows(const Source *source, Oid member, void (*capture)(const Source *, Relation))
{
	Relation table = table_open(member, ShareRowExclusiveLock);

	if (table->rd_rel->relkind == RELKIND_RELATION && !RELATION_IS_OTHER_TEMP(table))
		capture(source, table);
	table_close(table, NoLock);
}

static void
leave(const Source *source, Oid member)
{
	move_rows(source, member, capture_rows_leaving);
	member_drop_triggers(source->id, member);
	hypertable_forget_chunks(source->id, list_make1_oid(member));
}

/* Update capture for a table that was created, attached or detached, or gained or lost a parent. */
void
follow_membership(Oid relid)
{
	List *above = sources_among(list_delete_first(member_ancestors(relid)));

	foreach_oid(member, member_list(relid))
	{
		List *captured = member_trigger_sources(member);

		foreach_ptr(Source, source, above)
		{
			if (list_member_int(captured, source->id))
				continue;
			member_add_triggers(source->id, source->relid, member);
			move_rows(source, member, capture_rows_arriving);
		}
		foreach_int(id, captured)
		{
			Source *source = source_by_id(id);

			if (source != NULL && !list_member_oid(member_ancestors(member), source->relid))
				leave(source, member);
		}
	}
}

/* DROP TABLE is about to run, and this is the last chance to read the rows it takes away. */
void
follow_before_drop(Oid relid)
{
	List *above = sources_among(list_delete_first(member_ancestors(relid)));

	if (above == NIL)
		return;

	/* Lock as the command itself will. */
	if (get_rel_relispartition(relid))
		LockRelationOid(get_partition_parent(relid, true), AccessExclusiveLock);
	LockRelationOid(relid, AccessExclusiveLock);
	foreach_oid(member, member_list(relid))
	{
		foreach_ptr(Source, source, above)
		{
			if (list_member_int(member_trigger_sources(member), source->id))
				leave(source, member);
		}
	}
}

void
follow_dropped_table(Oid relid)
{
	Source *source = source_by_relid(relid);

	if (source != NULL)
		readers_forget_source(source);
}

/*
 * Put back a dropped capture trigger.  If its table went too, relid is InvalidOid, and the loss of
 * the rows is logged instead.  Call after follow_dropped_table().
 */
void
follow_dropped_trigger(const char *name, Oid relid)
{
	Source *source = source_by_id(trigger_name_to_source(name));

	if (source == NULL)
		return;
	if (!OidIsValid(relid))
		capture_mark(source->id, MARK_REMOVED);
	else if (list_member_oid(member_ancestors(relid), source->relid))
	{
		member_add_triggers(source->id, source->relid, relid);
		ereport(NOTICE, errmsg("trigger \"%s\" on %s was put back", name, relation_name(relid)),
				errdetail("Datasets read this table, and would miss its changes."));
	}
}

/* Enable our triggers again.  Bulk loads often disable all triggers, which would lose rows. */
void
follow_altered_triggers(Oid relid)
{
	bool was_off = false;

	foreach_oid(member, member_list(relid))
	{
		foreach_ptr(Source, source, sources_among(member_ancestors(member)))
			was_off |= member_enable_triggers(source->id, source->relid, member);
	}
	if (was_off)
		ereport(NOTICE, errmsg("the capture triggers on %s stay enabled", relation_name(relid)),
				errdetail("Datasets read this table, and would miss its changes."));
}

/* Streams may have rows of the table in quarantine, which name their columns. */
static void
rename_in_quarantine(const Source *source, const char *from, const char *to)
{
	List *dataset_ids = NIL;

	foreach_ptr(Reader, reader, reader_list_of_source(source->id))
	{
		if (reader->needs & NEED_INSERTS)
			dataset_ids = list_append_unique_int(dataset_ids, reader->dataset_id);
	}
	foreach_int(id, dataset_ids)
		quarantine_rename_source_column(id, source->id, from, to);
}

void
follow_dropped_column(Oid relid, const char *name)
{
	Source *source = source_by_relid(relid);

	if (source == NULL)
		return;
	logged_drop_column(source, name);
	rename_in_quarantine(source, name, "");
}

/* Return the sources at or below a table.  InvalidOid gives all, as for ALTER TYPE ... CASCADE. */
static List *
sources_below(Oid relid)
{
	return OidIsValid(relid) ? sources_among(member_list(relid)) : source_all();
}

/* Bring the logs into line with a table's columns.  This and the next take InvalidOid for "any". */
void
follow_altered_columns(Oid relid)
{
	foreach_ptr(Source, source, sources_below(relid))
	{
		if (CheckRelationOidLockedByMe(source->relid, AccessExclusiveLock, false) &&
			get_rel_relkind(source->relid) != '\0')
			logged_sync_columns(source);
	}
}

void
follow_renamed_column(Oid relid, const char *from, const char *to)
{
	foreach_ptr(Source, source, sources_below(relid))
	{
		if (get_attnum(source->relid, from) == InvalidAttrNumber &&
			get_attnum(source->relid, to) != InvalidAttrNumber)
		{
			logged_rename_column(source, from, to);
			rename_in_quarantine(source, from, to);
		}
	}
}

void
follow_rewrite(Oid relid, bool changes_values)
{
	foreach_ptr(Source, source, sources_among(member_ancestors(relid)))
		capture_mark(source->id, changes_values ? MARK_REWRITTEN : MARK_MOVED);
}
