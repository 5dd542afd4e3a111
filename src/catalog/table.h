/*
 * Access to the catalog's tables, for the other files of this folder.
 */
#ifndef DLT_TABLE_H
#define DLT_TABLE_H

#include "access/genam.h"
#include "nodes/pg_list.h"

#define MAX_CATALOG_COLUMNS 40

/* Columns are counted from 0. */
typedef struct CatalogRow
{
	Datum values[MAX_CATALOG_COLUMNS];
	bool nulls[MAX_CATALOG_COLUMNS];
} CatalogRow;

typedef struct CatalogScan
{
	Relation table;
	Relation index;
	SysScanDesc scan;
	Snapshot snapshot; /* the latest, unless one is set before the first row is fetched */
	ScanKeyData keys[3];
	int key_count;
	bool reads_any_version; /* the columns that it wants are the same in all */
	bool is_backward;
	bool finds_one;	 /* at most one row matches; it is searched for as catalog_descend() does */
	int descends_by; /* a column, counted from 1; or 0 */
	bool has_written;
	HeapTuple tuple;
	CatalogRow row; /* valid until the next row is fetched */
} CatalogScan;

extern void catalog_open(CatalogScan *scan, const char *table, const char *index);
extern void catalog_where(CatalogScan *scan, int column, Datum value);
extern void catalog_descend(CatalogScan *scan, int column);
extern bool catalog_next(CatalogScan *scan);
extern bool catalog_row_is_newer_than_snapshot(const CatalogScan *scan);
extern void catalog_insert(CatalogScan *scan, CatalogRow *row);
extern void catalog_save(CatalogScan *scan, CatalogRow *row);
extern void catalog_delete(CatalogScan *scan);
extern bool catalog_try_delete(CatalogScan *scan);
extern void catalog_replace_unless_gone(CatalogScan *scan, CatalogRow *row);
extern int64 catalog_delete_all(CatalogScan *scan);
extern void catalog_close(CatalogScan *scan);
extern int64 catalog_next_id(const char *sequence);

extern char *catalog_get_text(const CatalogRow *row, int column);
extern List *catalog_get_strings(const CatalogRow *row, int column);
extern List *catalog_get_integers(const CatalogRow *row, int column);
extern int64 *catalog_get_counts(const CatalogRow *row, int column, int *length);
extern void catalog_set_text(CatalogRow *row, int column, const char *value);
extern void catalog_set_strings(CatalogRow *row, int column, List *values);
extern void catalog_set_counts(CatalogRow *row, int column, const int64 *counts, int length);
extern void catalog_set_integers(CatalogRow *row, int column, List *integers);
extern void catalog_set_nonzero(CatalogRow *row, int column, int64 value);

#endif
