/*
 * The tables that make up a source, and their triggers.
 *
 * A source's members are the table itself and all its partitions and children.  Each member
 * that stores rows has triggers of its own.  A row trigger on a partitioned table would be
 * cloned instead, and a parallel restore would then capture restored rows as new ones.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "capture/extensions.h"
#include "capture/member.h"
#include "util/compat.h"
#include "util/locks.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/system.h"
#include "util/triggers.h"

#define ROW_TRIGGER "dlt_capture_"
#define TRUNCATE_TRIGGER "dlt_truncate_"

/* Past this many, members are locked only when a query reads them. */
#define MAX_LOCKED_MEMBERS 256

/* Follow pg_inherits up or down from a table, without locks.  The table itself comes first. */
static List *
walk(Oid start, bool upward, bool *is_detaching)
{
	List *found = list_make1_oid(start);

	for (int i = 0; i < list_length(found); i++)
	{
		foreach_ptr(FormData_pg_inherits, form,
					system_rows(InheritsRelationId,
								upward ? InheritsRelidSeqnoIndexId : InheritsParentIndexId,
								upward ? Anum_pg_inherits_inhrelid : Anum_pg_inherits_inhparent,
								list_nth_oid(found, i)))
		{
			Oid next = upward ? form->inhparent : form->inhrelid;

			/* The first table's neighbours are distinct, and there may be thousands. */
			found = i == 0 ? lappend_oid(found, next) : list_append_unique_oid(found, next);
			if (is_detaching != NULL && form->inhdetachpending)
				*is_detaching = true;
		}
	}
	return found;
}

List *
member_list(Oid root)
{
	return walk(root, false, NULL);
}

/* The table, and every table that it is a member of. */
List *
member_ancestors(Oid relid)
{
	return walk(relid, true, NULL);
}

/* Is DETACH PARTITION CONCURRENTLY under way below the table? */
bool
member_is_detaching(Oid root)
{
	bool is_detaching = false;

	(void) walk(root, false, &is_detaching);
	return is_detaching;
}

/* The column numbers of a key that is unique across all members, or NIL. */
List *
member_primary_key(Oid root)
{
	List *key = relation_primary_key(root);

	if (get_rel_relkind(root) != RELKIND_PARTITIONED_TABLE && list_length(member_list(root)) > 1 &&
		!table_is_hypertable(root))
		return NIL;
	return key;
}

static const char *
what_cannot_be_logged(Oid relid)
{
	switch (get_rel_relkind(relid))
	{
		case RELKIND_PARTITIONED_TABLE:
			return table_what_hides_changes(relid);
		case RELKIND_RELATION:
			if (relid < FirstNormalObjectId || get_rel_namespace(relid) == internal_schema())
				return "a system table";
			if (get_rel_persistence(relid) != RELPERSISTENCE_PERMANENT)
				return "an unlogged or temporary table";
			return table_what_hides_changes(relid);
		case RELKIND_FOREIGN_TABLE:
			return "a foreign table";
		case RELKIND_MATVIEW:
			return "a native materialized view";
		case RELKIND_VIEW:
			return "a view";
		default:
			return "not a table";
	}
}

/* Why a relation's changes cannot be captured, as a phrase; NULL if they can. */
char *
member_why_no_log(Oid root)
{
	bool is_detaching = false;

	foreach_oid(member, walk(root, false, &is_detaching))
	{
		const char *what = what_cannot_be_logged(member);

		if (what != NULL)
			return psprintf("%s is %s", relation_name(member), what);
	}
	return is_detaching ? psprintf("a partition of %s is being detached", relation_name(root)) :
						  NULL;
}

/*
 * Hold off DDL and TRUNCATE on a source until the transaction ends.  Whatever slips through, as on
 * a member that is not locked, position_check_snapshot() catches.
 */
void
member_lock_for_reading(Oid root, List *members)
{
	LockRelationOid(root, AccessShareLock);
	if (list_length(members) > 1 && get_rel_relkind(root) == RELKIND_PARTITIONED_TABLE)
		locks_expect_reading(root, list_length(members));
	if (list_length(members) <= MAX_LOCKED_MEMBERS)
	{
		foreach_oid(member, members)
			LockRelationOid(member, AccessShareLock);
	}

	/* Last, since ATTACH has locked the default partition by the time it wants this. */
	if (list_length(members) > 1 || get_rel_relkind(root) == RELKIND_PARTITIONED_TABLE)
		LockDatabaseObject(InheritsRelationId, root, 0, ShareLock);
}

/*
 * Lock a source's set of members against refreshes.  ATTACH PARTITION itself takes no lock that a
 * refresh conflicts with.
 */
void
member_lock_set(const Source *source)
{
	LockDatabaseObject(InheritsRelationId, source->relid, 0, ExclusiveLock);
}

char *
member_row_trigger_name(int32 source_id)
{
	return psprintf(ROW_TRIGGER "%d", source_id);
}

/* The triggers that a member should have. */
static List *
member_triggers(int32 source_id, Oid root, Oid member)
{
	char relkind = get_rel_relkind(member);
	char *argument = psprintf("%d", source_id);
	List *triggers = NIL;

	if (relkind == RELKIND_RELATION)
		triggers = lappend(triggers, trigger_spec(member, member_row_trigger_name(source_id),
												  "capture", argument,
												  TRIGGER_TYPE_ROW | TRIGGER_TYPE_INSERT |
													  TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE));
	if (relkind == RELKIND_RELATION || member == root)
		triggers = lappend(
			triggers, trigger_spec(member, psprintf(TRUNCATE_TRIGGER "%d", source_id), "capture",
								   argument, TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_TRUNCATE));
	return triggers;
}

bool
member_has_triggers(int32 source_id, Oid root, Oid member)
{
	foreach_ptr(TriggerSpec, trigger, member_triggers(source_id, root, member))
	{
		if (trigger_state(trigger) != TRIGGER_IN_PLACE)
			return false;
	}
	return true;
}

void
member_add_triggers(int32 source_id, Oid root, Oid member)
{
	foreach_ptr(TriggerSpec, trigger, member_triggers(source_id, root, member))
		trigger_ensure(trigger);
}

/* Enable those of a member's triggers that exist.  Returns whether any had been switched off. */
bool
member_enable_triggers(int32 source_id, Oid root, Oid member)
{
	bool was_off = false;

	foreach_ptr(TriggerSpec, trigger, member_triggers(source_id, root, member))
		was_off |= trigger_ensure_enabled(trigger);
	return was_off;
}

void
member_drop_triggers(int32 source_id, Oid member)
{
	trigger_drop(member, member_row_trigger_name(source_id));
	trigger_drop(member, psprintf(TRUNCATE_TRIGGER "%d", source_id));
}

/*
 * Drop a member's triggers when the log goes too, without blocking the table's readers.  The caller
 * has locked out its writers.
 */
void
member_drop_last_triggers(int32 source_id, Oid member)
{
	trigger_drop_beside_readers(member, member_row_trigger_name(source_id));
	trigger_drop_beside_readers(member, psprintf(TRUNCATE_TRIGGER "%d", source_id));
}

/* Return the source id in a trigger's name, or 0 if the name is not one of ours. */
int32
trigger_name_to_source(const char *name)
{
	const char *const prefixes[] = {ROW_TRIGGER, TRUNCATE_TRIGGER};

	for (size_t i = 0; i < lengthof(prefixes); i++)
	{
		if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return (int32) strtol(name + strlen(prefixes[i]), NULL, 10);
	}
	return 0;
}

/* The ids of the sources that a table has triggers for. */
List *
member_trigger_sources(Oid member)
{
	List *ids = NIL;

	foreach_ptr(char, name, trigger_names(member, "capture"))
		ids = list_append_unique_int(ids, trigger_name_to_source(name));
	return ids;
}
