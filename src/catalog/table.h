/*
 * Access to the catalog's tables, for the other files of this folder.
 */
#ifndef DLT_CATALOG_TABLE_H
#define DLT_CATALOG_TABLE_H

#include "access/genam.h"
#include "nodes/pg_list.h"

#include "catalog/column.h"

typedef struct CatalogScan
{
	CatalogTable *table;
	Relation heap;
	Relation index;
	SysScanDesc scan;
	struct OverlayScan *overlay; /* NULL unless this is a dry run */
	Snapshot snapshot;			 /* the latest, unless one is set before the first row is fetched */
	ScanKeyData keys[3];
	int key_count;
	bool is_backward;
	bool finds_one;	 /* at most one row is wanted; it is searched for backward */
	int descends_by; /* a column, counted from 1; or 0 */
	bool has_written;

	/* The current row.  catalog_open() does not zero the arrays. */
	HeapTuple tuple;
	Datum values[MAX_CATALOG_COLUMNS];
	bool nulls[MAX_CATALOG_COLUMNS];
} CatalogScan;

/* Whole operations.  A row is the table's struct. */
extern List *catalog_list(CatalogTable *table, int32 id, const char *name);
extern void *catalog_find(CatalogTable *table, int32 id, const char *name);
extern int64 catalog_forget(CatalogTable *table, int32 id, const char *name);
extern void catalog_insert(CatalogTable *table, const void *row);
extern void catalog_save(CatalogTable *table, const void *row);
extern void catalog_remove(CatalogTable *table, const void *row);
extern int64 catalog_next_id(const char *sequence);

/* Scans. */
extern void catalog_open(CatalogScan *scan, CatalogTable *table, const char *index);
extern void catalog_open_for(CatalogScan *scan, CatalogTable *table, int32 id, const char *name);
extern void catalog_where(CatalogScan *scan, Datum value);
extern void catalog_descend(CatalogScan *scan);
extern bool catalog_next(CatalogScan *scan, void *row);
extern void catalog_close(CatalogScan *scan);
extern void *catalog_fetch_one(CatalogScan *scan);
extern List *catalog_fetch_all(CatalogScan *scan);

/* A scan's current row. */
extern void *catalog_read(const CatalogScan *scan);
extern void catalog_read_member(const CatalogScan *scan, void *row, void *member);
extern bool catalog_row_is_newer_than_snapshot(const CatalogScan *scan);
extern void catalog_update(CatalogScan *scan, const void *row);
extern void catalog_replace_unless_gone(CatalogScan *scan, const void *row);
extern void catalog_delete(CatalogScan *scan);
extern bool catalog_try_delete(CatalogScan *scan);

#endif
