/*
 * Reading the server's catalogs where it keeps no cache.  Each function returns a list of the
 * rows' fixed parts, and locks none of the objects that they describe.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_depend.h"
#include "utils/fmgroids.h"

#include "util/system.h"

/* The OIDs are values of the index's first columns, which are adjacent in the catalog. */
static List *
scan(Oid catalog, Oid index, AttrNumber first_column, const Oid *values, int count)
{
	Relation table = table_open(catalog, AccessShareLock);
	List *rows = NIL;
	ScanKeyData keys[2];
	SysScanDesc state;
	HeapTuple tuple;

	for (int i = 0; i < count; i++)
		ScanKeyInit(&keys[i], first_column + i, BTEqualStrategyNumber, F_OIDEQ,
					ObjectIdGetDatum(values[i]));
	state = systable_beginscan(table, index, true, NULL, count, keys);
	while (HeapTupleIsValid(tuple = systable_getnext(state)))
	{
		HeapTuple copy = heap_copytuple(tuple);

		rows = lappend(rows, GETSTRUCT(copy));
	}
	systable_endscan(state);
	table_close(table, AccessShareLock);
	return rows;
}

List *
system_rows(Oid catalog, Oid index, AttrNumber column, Oid value)
{
	return scan(catalog, index, column, &value, 1);
}

List *
system_dependencies_of(Oid catalog, Oid object)
{
	return scan(DependRelationId, DependDependerIndexId, Anum_pg_depend_classid,
				(Oid[]){catalog, object}, 2);
}

List *
system_dependencies_on(Oid catalog, Oid object)
{
	return scan(DependRelationId, DependReferenceIndexId, Anum_pg_depend_refclassid,
				(Oid[]){catalog, object}, 2);
}
