/*
 * Access to the catalog's tables.
 *
 * We treat them as the server treats its own catalogs: no rights are checked, a read sees the
 * latest committed rows whatever the isolation level, and a writer holds a lock on the object
 * that the row describes.
 *
 * The rows of another version's catalog are neither read nor written.  A search that finds none is
 * let through, so that DDL on tables that are nothing to us goes on.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/relscan.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/regproc.h"
#include "utils/snapmgr.h"

#include "catalog/namespace.h"
#include "catalog/table.h"
#include "util/compat.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/sequence.h"

PG_FUNCTION_INFO_V1(dlt_relation_in);
PG_FUNCTION_INFO_V1(dlt_relation_out);

static Oid
catalog_relation(const char *name)
{
	Oid relid = internal_relation(name);

	if (!OidIsValid(relid))
	{
		extension_check_version(ERROR);
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation %s.%s of extension dlt does not exist", INTERNAL_SCHEMA, name));
	}
	return relid;
}

/* Rows come in the order of the index. */
void
catalog_open(CatalogScan *scan, const char *table, const char *index)
{
	memset(scan, 0, offsetof(CatalogScan, row));
	scan->table = table_open(catalog_relation(table), AccessShareLock);
	scan->index = index_open(catalog_relation(index), AccessShareLock);
}

/* Ask for one value of the index's next column, which is an integer, text or a relation. */
void
catalog_where(CatalogScan *scan, int column, Datum value)
{
	Oid type = TupleDescAttr(RelationGetDescr(scan->table), column)->atttypid;
	RegProcedure equal = type == INT4OID ? F_INT4EQ :
						 type == INT8OID ? F_INT8EQ :
						 type == TEXTOID ? F_TEXTEQ :
										   F_OIDEQ;

	ScanKeyInit(&scan->keys[scan->key_count++], column + 1, BTEqualStrategyNumber, equal, value);
}

/*
 * Ask for the highest value of the index's last column first, and then for each lower one.  The
 * column is an integer, and the index has at most one live row for each value.
 *
 * An old snapshot keeps a row's dead versions in the index, and most lie before the live one.  So
 * a search that goes backward, and starts again below each row that it finds, meets few of them.
 */
void
catalog_descend(CatalogScan *scan, int column)
{
	/* Another version's index may lack the column, and then any row that is found is an error. */
	if (scan->key_count == IndexRelationGetNumberOfKeyAttributes(scan->index))
		return;
	ScanKeyInit(&scan->keys[scan->key_count++], column + 1, BTLessEqualStrategyNumber, F_INT4LE,
				Int32GetDatum(PG_INT32_MAX));
	scan->descends_by = column + 1;
	scan->is_backward = true;
}

static void
skip_older_versions(CatalogScan *scan)
{
	int32 found = DatumGetInt32(scan->row.values[scan->descends_by - 1]);

	/* From here on the keys are the index's, and number its columns. */
	for (int i = 0; i < scan->key_count; i++)
		scan->keys[i].sk_attno = (AttrNumber) (i + 1);
	scan->keys[scan->key_count - 1].sk_argument = Int32GetDatum(found - 1);
	index_rescan(scan->scan->iscan, scan->keys, scan->key_count, NULL, 0);
}

bool
catalog_next(CatalogScan *scan)
{
	CHECK_FOR_INTERRUPTS();
	scan->is_backward |= scan->finds_one;
	if (scan->finds_one && scan->tuple != NULL)
		return false;
	if (scan->descends_by != 0 && scan->tuple != NULL)
		skip_older_versions(scan);
	if (scan->scan == NULL)
	{
		scan->snapshot = RegisterSnapshot(scan->snapshot ? scan->snapshot : GetLatestSnapshot());
		scan->scan = systable_beginscan_ordered(scan->table, scan->index, scan->snapshot,
												scan->key_count, scan->keys);
	}
	scan->tuple = systable_getnext_ordered(scan->scan, scan->is_backward ? BackwardScanDirection :
																		   ForwardScanDirection);
	if (scan->tuple == NULL)
		return false;
	if (!scan->reads_any_version)
		extension_check_version(ERROR);
	heap_deform_tuple(scan->tuple, RelationGetDescr(scan->table), scan->row.values,
					  scan->row.nulls);
	return true;
}

/* Did another transaction write the current row after this one took its snapshot? */
bool
catalog_row_is_newer_than_snapshot(const CatalogScan *scan)
{
	TransactionId writer = HeapTupleHeaderGetXmin(scan->tuple->t_data);

	return IsolationUsesXactSnapshot() && !TransactionIdIsCurrentTransactionId(writer) &&
		   XidInMVCCSnapshot(writer, GetTransactionSnapshot());
}

static void
prepare_to_write(CatalogScan *scan)
{
	extension_check_version(ERROR);
	if (!scan->has_written)
		LockRelation(scan->table, RowExclusiveLock);
	scan->has_written = true;
}

void
catalog_insert(CatalogScan *scan, CatalogRow *row)
{
	HeapTuple tuple;

	prepare_to_write(scan);
	tuple = heap_form_tuple(RelationGetDescr(scan->table), row->values, row->nulls);
	CatalogTupleInsert(scan->table, tuple);
	heap_freetuple(tuple);
}

/* Replace the current row, or insert one if catalog_next() found none. */
void
catalog_save(CatalogScan *scan, CatalogRow *row)
{
	HeapTuple tuple;

	if (scan->tuple == NULL)
	{
		catalog_insert(scan, row);
		return;
	}
	prepare_to_write(scan);
	tuple = heap_form_tuple(RelationGetDescr(scan->table), row->values, row->nulls);
	CatalogTupleUpdate(scan->table, &scan->tuple->t_self, tuple);
	heap_freetuple(tuple);
}

void
catalog_delete(CatalogScan *scan)
{
	prepare_to_write(scan);
	CatalogTupleDelete(scan->table, &scan->tuple->t_self);
}

/* For rows that no lock protects: false if another transaction is deleting this one. */
bool
catalog_try_delete(CatalogScan *scan)
{
	prepare_to_write(scan);
	return relation_try_delete(scan->table, &scan->tuple->t_self);
}

/*
 * Replace the current row, for rows that no lock protects and that nobody updates.  This waits for
 * a transaction that is deleting or replacing it, and does nothing if that commits.
 */
void
catalog_replace_unless_gone(CatalogScan *scan, CatalogRow *row)
{
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(scan->table), row->values, row->nulls);
	TM_FailureData failure;

	prepare_to_write(scan);
	if (table_tuple_delete(scan->table, &scan->tuple->t_self, GetCurrentCommandId(true),
						   InvalidSnapshot, InvalidSnapshot, true, &failure, false) == TM_Ok)
		CatalogTupleInsert(scan->table, tuple);
	heap_freetuple(tuple);
}

/* Delete the rows that the scan finds, and close it. */
int64
catalog_delete_all(CatalogScan *scan)
{
	int64 count = 0;

	for (; catalog_next(scan); count++)
		catalog_delete(scan);
	catalog_close(scan);
	return count;
}

void
catalog_close(CatalogScan *scan)
{
	if (scan->scan != NULL)
	{
		systable_endscan_ordered(scan->scan);
		UnregisterSnapshot(scan->snapshot);
	}
	index_close(scan->index, AccessShareLock);
	table_close(scan->table, AccessShareLock);
	if (scan->has_written)
		CommandCounterIncrement();
}

int64
catalog_next_id(const char *sequence)
{
	return sequence_take(catalog_relation(sequence), 1);
}

/* In these accessors, a null column is NULL, NIL or 0. */
char *
catalog_get_text(const CatalogRow *row, int column)
{
	return row->nulls[column] ? NULL : TextDatumGetCString(row->values[column]);
}

List *
catalog_get_strings(const CatalogRow *row, int column)
{
	return row->nulls[column] ? NIL : strings_from_array(row->values[column]);
}

int64 *
catalog_get_counts(const CatalogRow *row, int column, int *length)
{
	Datum *values = NULL;
	int64 *counts;

	*length = 0;
	if (!row->nulls[column])
		deconstruct_array(DatumGetArrayTypeP(row->values[column]), INT8OID, sizeof(int64),
						  FLOAT8PASSBYVAL, TYPALIGN_DOUBLE, &values, NULL, length);
	counts = palloc(sizeof(int64) * *length);
	for (int i = 0; values != NULL && i < *length; i++)
		counts[i] = DatumGetInt64(values[i]);
	return counts;
}

List *
catalog_get_integers(const CatalogRow *row, int column)
{
	Datum *values = NULL;
	List *integers = NIL;
	int length = 0;

	if (!row->nulls[column])
		deconstruct_array(DatumGetArrayTypeP(row->values[column]), INT4OID, sizeof(int32), true,
						  TYPALIGN_INT, &values, NULL, &length);
	for (int i = 0; values != NULL && i < length; i++)
		integers = lappend_int(integers, DatumGetInt32(values[i]));
	return integers;
}

void
catalog_set_text(CatalogRow *row, int column, const char *value)
{
	row->nulls[column] = value == NULL;
	row->values[column] = value == NULL ? (Datum) 0 : CStringGetTextDatum(value);
}

void
catalog_set_strings(CatalogRow *row, int column, List *values)
{
	row->nulls[column] = values == NIL;
	row->values[column] = values == NIL ? (Datum) 0 : strings_to_array(values);
}

void
catalog_set_counts(CatalogRow *row, int column, const int64 *counts, int length)
{
	Datum *values = palloc(sizeof(Datum) * length);

	for (int i = 0; i < length; i++)
		values[i] = Int64GetDatum(counts[i]);
	row->nulls[column] = length == 0;
	row->values[column] = PointerGetDatum(
		construct_array(values, length, INT8OID, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

void
catalog_set_integers(CatalogRow *row, int column, List *integers)
{
	Datum *values = palloc(sizeof(Datum) * list_length(integers));

	for (int i = 0; i < list_length(integers); i++)
		values[i] = Int32GetDatum(list_nth_int(integers, i));
	row->nulls[column] = integers == NIL;
	row->values[column] = PointerGetDatum(
		construct_array(values, list_length(integers), INT4OID, sizeof(int32), true, TYPALIGN_INT));
}

void
catalog_set_nonzero(CatalogRow *row, int column, int64 value)
{
	row->nulls[column] = value == 0;
	row->values[column] = Int64GetDatum(value);
}

/* Input of dlt_internal.relation.  The text is a qualified name, or a number if it dangled. */
Datum
dlt_relation_in(PG_FUNCTION_ARGS)
{
	RangeVar *name = name_to_range_var(PG_GETARG_CSTRING(0));

	PG_RETURN_OID(name->schemaname ? RangeVarGetRelid(name, NoLock, true) : InvalidOid);
}

Datum
dlt_relation_out(PG_FUNCTION_ARGS)
{
	PG_RETURN_CSTRING(relation_name(PG_GETARG_OID(0)));
}
