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
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/overlay.h"
#include "catalog/table.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/extension.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/sequence.h"

static Oid
catalog_relation(const char *name, Oid schema)
{
	Oid relid = get_relname_relid(name, schema);

	if (!OidIsValid(relid))
	{
		extension_check_version(ERROR);
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation %s.%s of extension dlt does not exist", INTERNAL_SCHEMA, name));
	}
	return relid;
}

/* Begin a scan in the order of an index, or with NULL in that of the table's own. */
void
catalog_open(CatalogScan *scan, CatalogTable *table, const char *index)
{
	Oid schema = get_namespace_oid(INTERNAL_SCHEMA, true);

	memset(scan, 0, offsetof(CatalogScan, values));
	scan->table = table;
	scan->heap = table_open(catalog_relation(table->name, schema), AccessShareLock);
	scan->index =
		index_open(catalog_relation(index ? index : table->index, schema), AccessShareLock);
}

/* Scan the rows whose key starts with this id and then, unless it is NULL, with this name. */
void
catalog_open_for(CatalogScan *scan, CatalogTable *table, int32 id, const char *name)
{
	catalog_open(scan, table, NULL);
	catalog_where(scan, Int32GetDatum(id));
	if (name != NULL)
		catalog_where(scan, CStringGetTextDatum(name));
}

static bool
has_whole_key(const CatalogScan *scan)
{
	return scan->key_count == IndexRelationGetNumberOfKeyAttributes(scan->index);
}

/* The table's column that is the next one of the index, counted from 1. */
static AttrNumber
next_key_column(const CatalogScan *scan)
{
	if (has_whole_key(scan) || scan->key_count == lengthof(scan->keys))
		elog(ERROR, "too many keys for index \"%s\"", RelationGetRelationName(scan->index));
	return scan->index->rd_index->indkey.values[scan->key_count];
}

static RegProcedure
equality_of(Oid type)
{
	switch (type)
	{
		case CHAROID:
			return F_CHAREQ;
		case INT4OID:
			return F_INT4EQ;
		case INT8OID:
			return F_INT8EQ;
		case TEXTOID:
			return F_TEXTEQ;
		case TIMESTAMPTZOID:
			return F_TIMESTAMPTZ_EQ;
		default:
			return F_OIDEQ; /* for dlt_internal.relation */
	}
}

/* Ask for one value of the index's next column. */
void
catalog_where(CatalogScan *scan, Datum value)
{
	AttrNumber column = next_key_column(scan);
	Oid type = TupleDescAttr(RelationGetDescr(scan->heap), column - 1)->atttypid;

	Assert(scan->scan == NULL);
	ScanKeyInit(&scan->keys[scan->key_count++], column, BTEqualStrategyNumber, equality_of(type),
				value);
}

/*
 * Ask for the highest value of the index's last column first, and then for each lower one.  The
 * column is an integer, and the index has at most one live row for each value.
 *
 * An old snapshot keeps a row's dead versions in the index, and most lie before the live one.  So
 * a search that goes backward, and starts again below each row that it finds, meets few of them.
 */
void
catalog_descend(CatalogScan *scan)
{
	/* Another version's index may lack the column, and then any row that is found is an error. */
	if (has_whole_key(scan))
		return;
	scan->descends_by = next_key_column(scan);
	scan->is_backward = true;
	ScanKeyInit(&scan->keys[scan->key_count++], (AttrNumber) scan->descends_by,
				BTLessEqualStrategyNumber, F_INT4LE, Int32GetDatum(PG_INT32_MAX));
}

static void
skip_older_versions(CatalogScan *scan)
{
	int32 found = DatumGetInt32(scan->values[scan->descends_by - 1]);

	/* From here on the keys are the index's, and number its columns. */
	for (int i = 0; i < scan->key_count; i++)
		scan->keys[i].sk_attno = (AttrNumber) (i + 1);
	scan->keys[scan->key_count - 1].sk_argument = Int32GetDatum(found - 1);
	index_rescan(scan->scan->iscan, scan->keys, scan->key_count, NULL, 0);
}

static void
read_into(const CatalogScan *scan, void *row)
{
	const CatalogTable *table = scan->table;

	memset(row, 0, table->row_size);
	for (int i = 0; i < table->column_count; i++)
		column_load(&table->columns[i], scan->values[i], scan->nulls[i], row);
}

static void
begin_scan(CatalogScan *scan, ScanDirection direction)
{
	if (dry_run_is_on())
	{
		scan->snapshot = dry_run_snapshot();
		scan->overlay =
			overlay_begin_scan(scan->heap, scan->index, scan->keys, scan->key_count, direction);
	}
	scan->snapshot = RegisterSnapshot(scan->snapshot ? scan->snapshot : GetLatestSnapshot());
	scan->scan = systable_beginscan_ordered(scan->heap, scan->index, scan->snapshot,
											scan->key_count, scan->keys);
}

/* Go to the next row, and read it into the struct unless that is NULL.  False at the end. */
bool
catalog_next(CatalogScan *scan, void *row)
{
	TupleDesc desc = RelationGetDescr(scan->heap);
	ScanDirection direction;

	CHECK_FOR_INTERRUPTS();
	scan->is_backward |= scan->finds_one;
	if (scan->finds_one && scan->tuple != NULL)
		return false;
	if (scan->descends_by != 0 && scan->tuple != NULL && scan->overlay == NULL)
		skip_older_versions(scan);
	direction = scan->is_backward ? BackwardScanDirection : ForwardScanDirection;
	if (scan->scan == NULL)
		begin_scan(scan, direction);
	if (scan->overlay != NULL)
		scan->tuple = overlay_next(scan->overlay, scan->scan);
	else
		scan->tuple = systable_getnext_ordered(scan->scan, direction);
	if (scan->tuple == NULL)
		return false;
	if (!scan->table->is_read_by_any_version)
		extension_check_version(ERROR);
	column_check_all(scan->table, RelationGetDescr(scan->heap));
	heap_deform_tuple(scan->tuple, desc, scan->values, scan->nulls);

	/* An earlier version's table may lack the last columns. */
	for (int i = desc->natts; i < scan->table->column_count; i++)
	{
		scan->values[i] = (Datum) 0;
		scan->nulls[i] = true;
	}
	if (row != NULL)
		read_into(scan, row);
	return true;
}

/* The current row as a new struct, in the current memory context. */
void *
catalog_read(const CatalogScan *scan)
{
	void *row = palloc(scan->table->row_size);

	Assert(scan->tuple != NULL);
	read_into(scan, row);
	return row;
}

/* Read just one member of the struct, for a caller that would not have large values copied. */
void
catalog_read_member(const CatalogScan *scan, void *row, void *member)
{
	const CatalogTable *table = scan->table;

	Assert(scan->tuple != NULL);
	for (int i = 0; i < table->column_count; i++)
	{
		if ((char *) row + table->columns[i].offset == member)
		{
			memset(member, 0, table->columns[i].size);
			column_load(&table->columns[i], scan->values[i], scan->nulls[i], row);
			return;
		}
	}
	elog(ERROR, "no column of catalog table \"%s\" has this member", table->name);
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
		LockRelation(scan->heap, RowExclusiveLock);
	scan->has_written = true;
}

static HeapTuple
form_tuple(CatalogScan *scan, const void *row)
{
	Datum values[MAX_CATALOG_COLUMNS];
	bool nulls[MAX_CATALOG_COLUMNS];

	prepare_to_write(scan);
	column_check_all(scan->table, RelationGetDescr(scan->heap));
	for (int i = 0; i < scan->table->column_count; i++)
		values[i] = column_store(&scan->table->columns[i], row, &nulls[i]);
	return heap_form_tuple(RelationGetDescr(scan->heap), values, nulls);
}

/* Replace the current row, or insert one if the scan has none. */
void
catalog_update(CatalogScan *scan, const void *row)
{
	HeapTuple tuple = form_tuple(scan, row);

	if (dry_run_is_on())
	{
		if (scan->tuple != NULL)
			overlay_delete(scan->heap, scan->tuple);
		overlay_insert(scan->heap, tuple);
	}
	else if (scan->tuple != NULL)
		CatalogTupleUpdate(scan->heap, &scan->tuple->t_self, tuple);
	else
		CatalogTupleInsert(scan->heap, tuple);
	heap_freetuple(tuple);
}

void
catalog_delete(CatalogScan *scan)
{
	prepare_to_write(scan);
	if (dry_run_is_on())
		overlay_delete(scan->heap, scan->tuple);
	else
		CatalogTupleDelete(scan->heap, &scan->tuple->t_self);
}

/* For rows that no lock protects: false if another transaction is deleting this one. */
bool
catalog_try_delete(CatalogScan *scan)
{
	prepare_to_write(scan);
	if (!dry_run_is_on())
		return relation_try_delete(scan->heap, &scan->tuple->t_self);
	overlay_delete(scan->heap, scan->tuple);
	return true;
}

/*
 * Replace the current row, for rows that no lock protects and that nobody updates.  This waits for
 * a transaction that is deleting or replacing it, and does nothing if that commits.
 */
void
catalog_replace_unless_gone(CatalogScan *scan, const void *row)
{
	HeapTuple tuple = form_tuple(scan, row);
	TM_FailureData failure;

	if (dry_run_is_on())
		catalog_update(scan, row);
	else if (table_tuple_delete(scan->heap, &scan->tuple->t_self, GetCurrentCommandId(true),
								InvalidSnapshot, InvalidSnapshot, true, &failure, false) == TM_Ok)
		CatalogTupleInsert(scan->heap, tuple);
	heap_freetuple(tuple);
}

/* End the scan.  What it has written becomes visible to later ones. */
void
catalog_close(CatalogScan *scan)
{
	if (scan->scan != NULL)
	{
		systable_endscan_ordered(scan->scan);
		UnregisterSnapshot(scan->snapshot);
	}
	index_close(scan->index, AccessShareLock);
	table_close(scan->heap, AccessShareLock);
	if (scan->has_written)
		CommandCounterIncrement();
}

/* Return the row of a scan that has at most one, or NULL, and close it. */
void *
catalog_fetch_one(CatalogScan *scan)
{
	void *row = NULL;

	scan->finds_one = true;
	if (catalog_next(scan, NULL))
		row = catalog_read(scan);
	catalog_close(scan);
	return row;
}

/* Return all rows of the scan, and close it. */
List *
catalog_fetch_all(CatalogScan *scan)
{
	List *rows = NIL;

	while (catalog_next(scan, NULL))
		rows = lappend(rows, catalog_read(scan));
	catalog_close(scan);
	return rows;
}

/* The rows that catalog_open_for() would scan. */
List *
catalog_list(CatalogTable *table, int32 id, const char *name)
{
	CatalogScan scan;

	catalog_open_for(&scan, table, id, name);
	return catalog_fetch_all(&scan);
}

/* The row whose whole key is this id and any name, or NULL. */
void *
catalog_find(CatalogTable *table, int32 id, const char *name)
{
	CatalogScan scan;

	catalog_open_for(&scan, table, id, name);
	return catalog_fetch_one(&scan);
}

/* Delete the rows that catalog_open_for() would scan, and return how many there were. */
int64
catalog_forget(CatalogTable *table, int32 id, const char *name)
{
	CatalogScan scan;
	int64 count = 0;

	catalog_open_for(&scan, table, id, name);
	for (; catalog_next(&scan, NULL); count++)
		catalog_delete(&scan);
	catalog_close(&scan);
	return count;
}

void
catalog_insert(CatalogTable *table, const void *row)
{
	CatalogScan scan;

	catalog_open(&scan, table, NULL);
	catalog_update(&scan, row);
	catalog_close(&scan);
}

/* Begin a scan in order to write the row that has the struct's primary key.  False if it is new. */
static bool
open_at_key(CatalogScan *scan, CatalogTable *table, const void *row)
{
	catalog_open(scan, table, NULL);
	Assert(scan->index->rd_index->indisprimary);

	/* The index's column numbers lead into the description, so that has to be checked first. */
	extension_check_version(ERROR);
	column_check_all(scan->table, RelationGetDescr(scan->heap));
	while (!has_whole_key(scan))
	{
		bool is_null;

		catalog_where(scan,
					  column_store(&table->columns[next_key_column(scan) - 1], row, &is_null));
	}
	scan->finds_one = true;
	return catalog_next(scan, NULL);
}

/* Insert the row, or replace the one that has its primary key. */
void
catalog_save(CatalogTable *table, const void *row)
{
	CatalogScan scan;

	(void) open_at_key(&scan, table, row);
	catalog_update(&scan, row);
	catalog_close(&scan);
}

/* Delete the row that has this one's primary key, if there is any. */
void
catalog_remove(CatalogTable *table, const void *row)
{
	CatalogScan scan;

	if (open_at_key(&scan, table, row))
		catalog_delete(&scan);
	catalog_close(&scan);
}

int64
catalog_next_id(const char *sequence)
{
	return sequence_take(catalog_relation(sequence, get_namespace_oid(INTERNAL_SCHEMA, true)), 1);
}
