/*
 * What Citus and TimescaleDB have made of a table.
 *
 * Their tables look ordinary in pg_class, so we read their catalogs.  We do so directly, since
 * writers ask too and need no rights, and find the columns by name, since they differ by version.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_namespace.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "capture/extensions.h"
#include "capture/member.h"
#include "util/compat.h"
#include "util/system.h"

/* Later versions of TimescaleDB have this bit of hypertable.status for compression_state. */
#define HYPERTABLE_STATUS_COMPRESSION 4

typedef enum HypertableKind
{
	NO_HYPERTABLE,
	PLAIN_HYPERTABLE,
	COMPRESSED_HYPERTABLE
} HypertableKind;

/*
 * Return TimescaleDB's table of hypertables, or InvalidOid.  It must belong to an extension, since
 * any role might give a table of its own that name.
 */
static Oid
hypertable_catalog(void)
{
	Oid schema = get_namespace_oid("_timescaledb_catalog", true);
	Oid catalog = OidIsValid(schema) ? get_relname_relid("hypertable", schema) : InvalidOid;

	if (OidIsValid(catalog) && !OidIsValid(getExtensionOfObject(RelationRelationId, catalog)))
		return InvalidOid;
	return catalog;
}

bool
extensions_have_timescale(void)
{
	return OidIsValid(hypertable_catalog());
}

/* Return a column of a catalog row, or 0 if it is null or this version has no such column. */
static Datum
column_value(Relation catalog, HeapTuple tuple, const char *name)
{
	AttrNumber number = get_attnum(RelationGetRelid(catalog), name);
	bool is_null = true;
	Datum value = (Datum) 0;

	if (number != InvalidAttrNumber)
		value = heap_getattr(tuple, number, RelationGetDescr(catalog), &is_null);
	return is_null ? (Datum) 0 : value;
}

static HypertableKind
hypertable_kind(Oid relid)
{
	Oid catalog_id = hypertable_catalog();
	HypertableKind kind = NO_HYPERTABLE;
	Relation catalog;
	ScanKeyData keys[2];
	Snapshot snapshot;
	SysScanDesc scan;
	HeapTuple tuple;

	if (!OidIsValid(catalog_id) || get_rel_relkind(relid) != RELKIND_RELATION)
		return NO_HYPERTABLE;
	ScanKeyInit(&keys[0], get_attnum(catalog_id, "table_name"), BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(get_rel_name(relid)));
	ScanKeyInit(&keys[1], get_attnum(catalog_id, "schema_name"), BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(get_namespace_name(get_rel_namespace(relid))));
	catalog = table_open(catalog_id, AccessShareLock);
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	scan = systable_beginscan(catalog, InvalidOid, false, snapshot, lengthof(keys), keys);
	if ((tuple = systable_getnext(scan)) != NULL)
	{
		kind = PLAIN_HYPERTABLE;
		if (DatumGetInt16(column_value(catalog, tuple, "compression_state")) != 0 ||
			(DatumGetInt32(column_value(catalog, tuple, "status")) & HYPERTABLE_STATUS_COMPRESSION))
			kind = COMPRESSED_HYPERTABLE;
	}
	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(catalog, AccessShareLock);
	return kind;
}

bool
table_is_hypertable(Oid relid)
{
	return hypertable_kind(relid) != NO_HYPERTABLE;
}

/* Is it a hypertable with compression, or a chunk of one?  No invalidation tells of a change. */
bool
table_is_compressed(Oid relid)
{
	if (!extensions_have_timescale())
		return false;
	foreach_oid(ancestor, member_ancestors(relid))
	{
		if (hypertable_kind(ancestor) == COMPRESSED_HYPERTABLE)
			return true;
	}
	return false;
}

/* Is it a Citus table?  Distributed, reference and local tables alike keep their rows in shards. */
static bool
is_managed_by_citus(Oid relid)
{
	Oid catalog = get_relname_relid("pg_dist_partition", PG_CATALOG_NAMESPACE);

	return OidIsValid(catalog) &&
		   system_rows(
			   catalog,
			   get_relname_relid("pg_dist_partition_logical_relid_index", PG_CATALOG_NAMESPACE),
			   get_attnum(catalog, "logicalrelid"), relid) != NIL;
}

/* Does the relation use heap storage, or none at all, as a partitioned table does? */
static bool
is_heap(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	return tuple == NULL || ((Form_pg_class) GETSTRUCT(tuple))->relkind != RELKIND_RELATION ||
		   ((Form_pg_class) GETSTRUCT(tuple))->relam == HEAP_TABLE_AM_OID;
}

/* What a table is, as a phrase, if its rows can change without our triggers; or NULL. */
const char *
table_what_hides_changes(Oid relid)
{
	if (!is_heap(relid))
		return "stored by an access method other than heap";
	if (is_managed_by_citus(relid))
		return "a Citus table";
	if (table_is_compressed(relid))
		return table_is_hypertable(relid) ? "a hypertable with compression" :
											"a chunk of a hypertable with compression";
	return NULL;
}
