/*
 * Keeping other roles from reading and writing the tables that we make, even if they are members
 * of pg_read_all_data or pg_write_all_data.  pipeline/rights.c tells when rows are hidden, and why.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_trigger.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "util/compat.h"
#include "util/protect.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/triggers.h"

/* grants.sql puts a trigger of the same name on the catalog's tables. */
#define OWNER_TRIGGER "dlt_owner_only"

/* Return a table's row security flags.  Neither is set if the table is gone. */
RowSecurity
protect_get_row_security(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	RowSecurity security = {0};

	if (HeapTupleIsValid(tuple))
	{
		security.is_enabled = ((Form_pg_class) GETSTRUCT(tuple))->relrowsecurity;
		security.is_forced = ((Form_pg_class) GETSTRUCT(tuple))->relforcerowsecurity;
		ReleaseSysCache(tuple);
	}
	return security;
}

/*
 * Set a table's row security flags, directly in pg_class.
 *
 * ALTER TABLE on a log would lock out the writers of its source.  This takes effect as REVOKE does,
 * for statements that start later, and so needs only to keep other DDL away.
 */
void
protect_set_row_security(Oid relid, RowSecurity security)
{
	RowSecurity old = protect_get_row_security(relid);
	Relation classes;
	HeapTuple tuple;

	if (old.is_enabled == security.is_enabled && old.is_forced == security.is_forced)
		return;
	LockRelationOid(relid, ShareUpdateExclusiveLock);
	tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	if (!HeapTupleIsValid(tuple))
		return;
	((Form_pg_class) GETSTRUCT(tuple))->relrowsecurity = security.is_enabled;
	((Form_pg_class) GETSTRUCT(tuple))->relforcerowsecurity = security.is_forced;
	classes = table_open(RelationRelationId, RowExclusiveLock);
	CatalogTupleUpdate(classes, &tuple->t_self, tuple);
	table_close(classes, RowExclusiveLock);
	heap_freetuple(tuple);
	CommandCounterIncrement();
}

/*
 * Do our tables have row security?  The quarantine table stands for them all.  If they do not, a
 * lock is held until the transaction ends, so that no table is created while it is being enabled.
 */
static bool
is_hiding(LOCKMODE mode)
{
	Oid quarantine = internal_relation("quarantine");

	if (!protect_get_row_security(quarantine).is_enabled)
		LockDatabaseObject(quarantine, InvalidOid, 0, mode);
	return protect_get_row_security(quarantine).is_enabled;
}

/* Returns whether the caller has to enable row security on all of our tables. */
bool
protect_begin_hiding(void)
{
	return !is_hiding(ExclusiveLock);
}

/* Enable row security on a new table that is to hold users' rows, if our other tables have it. */
void
protect_from_readers(Oid relid)
{
	if (is_hiding(ShareLock))
		protect_set_row_security(relid, (RowSecurity){.is_enabled = true});
}

/* Put the owner-only trigger on a new internal table.  Our own writers do not fire it. */
void
protect_from_writers(Oid relid)
{
	trigger_ensure(trigger_spec(relid, OWNER_TRIGGER, "guard", NULL,
								TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_EVENT_MASK));
}

/*
 * For that trigger: refuse a writer other than the owner.  Returns false, and checks nothing, if
 * the table is not an internal one.
 */
bool
protect_check_writer(Oid relid)
{
	if (get_rel_namespace(relid) != internal_schema())
		return false;
	if (!relation_is_owned(relid))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table %s", relation_name(relid)),
				errhint("Change datasets and pipelines with the functions in schema dlt."));
	return true;
}
