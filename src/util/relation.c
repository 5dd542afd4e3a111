/*
 * Small questions about relations, and upkeep of the ones that we create.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_statistic.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "util/compat.h"
#include "util/desc.h"
#include "util/dry_run.h"
#include "util/names.h"
#include "util/protect.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/system.h"
#include "util/twin.h"

/* Return a relation's name, qualified and quoted; or its OID as text if it is gone. */
char *
relation_name(Oid relid)
{
	char *name = get_rel_name(relid);

	if (name == NULL)
		return psprintf("%u", relid);
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), name);
}

/* InvalidOid if the relation is gone. */
Oid
relation_owner(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid owner = InvalidOid;

	if (HeapTupleIsValid(tuple))
	{
		owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
		ReleaseSysCache(tuple);
	}
	return owner;
}

bool
relation_is_owned(Oid relid)
{
	Oid owner = relation_owner(relid);

	return OidIsValid(owner) && has_privs_of_role(GetUserId(), owner);
}

bool
relation_is_visible(Oid relid)
{
	bool is_missing = false;

	return relation_is_owned(relid) ||
		   pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &is_missing) == ACLCHECK_OK;
}

/* Raise an error unless the role has all of the rights, which are SELECT and perhaps TRIGGER. */
void
relation_require_rights(Oid relid, Oid role, uint64 rights)
{
	AclMode missing = rights & ~pg_class_aclmask(relid, role, rights, ACLMASK_ALL);
	const char *names = missing == ACL_SELECT ? "SELECT" : "TRIGGER";

	if (missing == (ACL_SELECT | ACL_TRIGGER))
		names = "SELECT and TRIGGER";
	if (missing != 0)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table %s", relation_name(relid)),
				errhint("Grant %s on it to role \"%s\".", names, GetUserNameFromId(role, false)));
}

/* Is the table empty, by the latest snapshot?  This locks writers out until commit. */
bool
relation_is_empty(Oid relid)
{
	Relation table = table_open(relid, dry_run_lock_mode(ShareLock));
	TupleTableSlot *slot = table_slot_create(table, NULL);
	Snapshot snapshot;
	TableScanDesc scan;
	bool found;

	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	scan = table_beginscan(table, snapshot, 0, NULL);
	found = table_scan_getnextslot(scan, ForwardScanDirection, slot);
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(table, NoLock);
	return !found || dry_run_has_emptied(relid);
}

/* The planner's estimate, which follows a table's growth since it was last analyzed. */
double
relation_estimate_rows(Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);
	BlockNumber pages;
	double rows = 0;
	double all_visible;

	if (table->rd_rel->relkind == RELKIND_RELATION)
		estimate_rel_size(table, NULL, &pages, &rows, &all_visible);
	table_close(table, AccessShareLock);
	return rows;
}

/* The distinct values in a column of a table or an index that has this many rows. */
double
relation_estimate_distinct(Oid relid, AttrNumber column, double rows)
{
	HeapTuple tuple = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(relid), Int16GetDatum(column),
									  BoolGetDatum(has_subclass(relid)));
	double distinct = 0;

	if (tuple != NULL)
	{
		distinct = ((Form_pg_statistic) GETSTRUCT(tuple))->stadistinct;
		ReleaseSysCache(tuple);
	}
	if (distinct == 0)
		return Min(rows, DEFAULT_NUM_DISTINCT);
	return Max(distinct > 0 ? distinct : -distinct * rows, 1);
}

/* The primary key's column numbers, in its order, even if it is deferrable; or NIL. */
List *
relation_primary_key(Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);
	List *key = NIL;

	foreach_oid(index, RelationGetIndexList(table))
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
		Form_pg_index form;

		if (!HeapTupleIsValid(tuple))
			continue;
		form = (Form_pg_index) GETSTRUCT(tuple);
		if (form->indisprimary && form->indisvalid)
		{
			for (int i = 0; i < form->indnkeyatts; i++)
				key = lappend_int(key, form->indkey.values[i]);
		}
		ReleaseSysCache(tuple);
	}
	table_close(table, NoLock);
	return key;
}

/*
 * Has a locked table been made, truncated or rewritten since the transaction's snapshot?  Then it
 * may look empty, though it never was.
 */
bool
relation_is_newer_than_snapshot(Oid relid)
{
	Relation classes;
	Snapshot snapshot;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple seen;
	HeapTuple latest;
	bool is_newer;

	if (!IsolationUsesXactSnapshot())
		return false;
	classes = table_open(RelationRelationId, AccessShareLock);
	snapshot = snapshot_register_current();
	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(classes, ClassOidIndexId, true, snapshot, 1, &key);
	seen = systable_getnext(scan);
	latest = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	is_newer = seen == NULL || latest == NULL ||
			   ((Form_pg_class) GETSTRUCT(seen))->relfilenode !=
				   ((Form_pg_class) GETSTRUCT(latest))->relfilenode;
	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(classes, AccessShareLock);
	return is_newer;
}

/* Does a running statement, or a cursor, have the table open?  The caller has it locked. */
static bool
relation_is_in_use(Oid relid)
{
	Relation relation = try_relation_open(relid, NoLock);
	bool is_in_use = relation != NULL && relation->rd_refcnt > 1;

	if (relation != NULL)
		relation_close(relation, NoLock);
	return is_in_use;
}

static bool
is_in_trigger(void)
{
	return DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH)) > 0;
}

/*
 * Refuse a table that a running statement of this session is writing.
 *
 * That statement has changed rows whose triggers have yet to fire, so the table and its log
 * disagree until it ends.  A foreign key's cascade has closed the table by then, and shows only in
 * its pending trigger events.  Those count only inside a trigger; anywhere else they are deferred
 * ones.
 */
void
relation_refuse_if_being_written(Oid relid)
{
	if (CheckRelationOidLockedByMe(relid, RowExclusiveLock, false) &&
		(relation_is_in_use(relid) || (is_in_trigger() && AfterTriggerPendingOnRel(relid))))
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot use table %s while a running statement is writing it",
					   relation_name(relid)),
				errhint("Call this function in a statement of its own."));
}

/*
 * Create an index that only saves time, given what follows the table's name in CREATE INDEX.  The
 * server allows that only on a table that is not in use, so otherwise leave it for next time.
 */
void
relation_try_index(Oid relid, const char *definition)
{
	SavedRole saved;

	if (relation_is_in_use(relid) || AfterTriggerPendingOnRel(relid))
		return;
	role_enter_internal(&saved);
	ddl_run_sql("CREATE INDEX ON %s %s", relation_name(relid), definition);
	role_leave(&saved);
}

/*
 * Delete a row that nobody will update any more, unless another transaction has deleted
 * it or is doing so.
 */
bool
relation_try_delete(Relation relation, ItemPointer row)
{
	TM_FailureData failure;

	return table_tuple_delete(relation, row, GetCurrentCommandId(true), InvalidSnapshot,
							  InvalidSnapshot, false, &failure, false) == TM_Ok;
}

/* Take back what ALTER DEFAULT PRIVILEGES has granted on a new relation.  Act as its owner. */
void
relation_revoke_grants(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	bool is_default;
	Datum acl = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relacl, &is_default);
	Oid *roles = NULL;
	int count = is_default ? 0 : aclmembers(DatumGetAclP(acl), &roles);

	ReleaseSysCache(tuple);
	if (!is_default)
		ddl_run_sql("REVOKE ALL ON %s FROM PUBLIC", relation_name(relid));
	for (int i = 0; i < count; i++)
	{
		if (roles[i] != owner)
			ddl_run_sql("REVOKE ALL ON %s FROM %s", relation_name(relid),
						quote_identifier(GetUserNameFromId(roles[i], false)));
	}
}

/*
 * Revoke all rights of other roles on a new internal relation, whatever ALTER DEFAULT PRIVILEGES
 * has granted, and protect it as protect.c describes.
 */
void
relation_make_private(Oid relid)
{
	relation_revoke_grants(relid);
	if (get_rel_relkind(relid) != RELKIND_RELATION)
		return;
	protect_from_readers(relid);
	protect_from_writers(relid);
	if (GetAllTablesPublications() != NIL || GetSchemaPublications(internal_schema()) != NIL)
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("a publication covers the internal tables of dlt"),
				errdetail("A PostgreSQL subscriber halts at each table that it lacks."),
				errhint("Publish tables by name or by schema, leaving out schema %s.",
						INTERNAL_SCHEMA));
}

/*
 * Make a table in the internal schema, in place of any of that name.  more follows the columns in
 * CREATE TABLE, and options follows the parentheses.
 */
Oid
relation_create_internal(const char *name, TupleDesc desc, const char *more, const char *options)
{
	List *columns = NIL;
	SavedRole saved;

	relation_drop(internal_relation(name));
	role_enter_internal(&saved);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		columns = lappend(columns, psprintf("%s %s", quote_identifier(NameStr(column->attname)),
											column_type_sql(column->atttypid, column->atttypmod,
															column->attcollation)));
	}
	ddl_run_sql("CREATE TABLE %s.%s (%s%s) %s", INTERNAL_SCHEMA, name, strings_join(columns, ", "),
				more, options);
	ddl_run_sql("ALTER TABLE %s.%s REPLICA IDENTITY FULL", INTERNAL_SCHEMA, name);
	relation_make_private(internal_relation(name));
	role_leave(&saved);
	return internal_relation(name);
}

/*
 * Have an internal relation go when another is dropped, so that several datasets can be dropped
 * in one statement.  pg_dump does not keep this, so call it again whenever the relation is used.
 */
void
relation_attach_to(Oid relid, Oid owner_relid)
{
	ObjectAddress self;
	ObjectAddress owner;

	foreach_ptr(FormData_pg_depend, form, system_dependencies_of(RelationRelationId, relid))
	{
		if (form->refclassid == RelationRelationId && form->refobjid == owner_relid)
			return;
	}
	ObjectAddressSet(self, RelationRelationId, relid);
	ObjectAddressSet(owner, RelationRelationId, owner_relid);
	recordDependencyOn(&self, &owner, DEPENDENCY_AUTO);
	CommandCounterIncrement();
}

/*
 * Drop an object that we made.  No rights are checked, and no event trigger hears of it.  Any role
 * can make a view of a relation that it cannot read, so what depends on the object goes too.
 */
void
object_drop(Oid catalog, Oid object)
{
	ObjectAddress address;

	if (catalog == RelationRelationId && dry_run_spares(object))
	{
		twin_hide(object);
		return;
	}
	if (catalog == TypeRelationId && dry_run_spares(get_typ_typrelid(object)))
		return;
	ObjectAddressSet(address, catalog, object);
	performDeletion(&address, DROP_CASCADE, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

/* Like object_drop(), for a relation.  InvalidOid does nothing. */
void
relation_drop(Oid relid)
{
	if (OidIsValid(relid))
		object_drop(RelationRelationId, relid);
}

/* A copy of the table's descriptor, dropped columns included. */
TupleDesc
relation_columns(Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);
	TupleDesc desc = CreateTupleDescCopyConstr(RelationGetDescr(table));

	table_close(table, NoLock);
	return desc;
}
