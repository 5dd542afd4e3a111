/*
 * One pass over the objects that queries rest on: what it has seen, and how it reads the catalogs.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "miscadmin.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "ivm/depend/survey.h"

bool
survey_wants_details(const Survey *survey)
{
	return survey->outline == NULL;
}

void
survey_note(Survey *survey, const char *fact)
{
	if (survey_wants_details(survey))
		fingerprint_add_detail(survey->result, fact);
	else
		appendStringInfoString(survey->outline, fact);
}

bool
survey_is_first_sight(Survey *survey, ObjectKind kind, Oid object)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (!OidIsValid(object) || list_member_oid(survey->seen[kind], object))
		return false;
	survey->seen[kind] = lappend_oid(survey->seen[kind], object);
	return true;
}

/* The fixed parts of a catalog's rows from an OID on.  The index is that on its first column. */
List *
survey_rows_from(Oid catalog, Oid index, Oid first)
{
	Relation table = table_open(catalog, AccessShareLock);
	List *rows = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, 1, BTGreaterEqualStrategyNumber, F_OIDGE, ObjectIdGetDatum(first));
	scan = systable_beginscan(table, index, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		HeapTuple copy = heap_copytuple(tuple);

		rows = lappend(rows, GETSTRUCT(copy));
	}
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return rows;
}

/* The fixed parts of the rows of a catalog cache that have this first key. */
List *
survey_cached_rows(int cache, Datum key)
{
	CatCList *members = SearchSysCacheList1(cache, key);
	List *rows = NIL;

	for (int i = 0; i < members->n_members; i++)
	{
		HeapTuple copy = heap_copytuple(&members->members[i]->tuple);

		rows = lappend(rows, GETSTRUCT(copy));
	}
	ReleaseSysCacheList(members);
	return rows;
}
