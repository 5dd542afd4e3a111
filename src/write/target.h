/*
 * A table as flows see it: some of its columns, and a key to find rows by.
 */
#ifndef DLT_TARGET_H
#define DLT_TARGET_H

#include "access/genam.h"
#include "access/tableam.h"

#include "util/row.h"

typedef struct Target
{
	Oid relid;
	List *columns;	/* their numbers in the table */
	TupleDesc desc; /* a row of those columns */
	RowKey *key;	/* it need not be unique, and may have no columns */
	List *order;	/* if the rows of a key are read in order, the positions that give it */
	bool is_state;	/* our own table, so a key of short values may have a plain index */
} Target;

typedef struct Finder
{
	const Target *target;
	Relation table;
	Relation index; /* NULL if the whole table is searched */
	bool by_hash;
	Snapshot snapshot;
	IndexScanDesc index_scan;
	TableScanDesc table_scan;
	ScanKeyData keys[INDEX_MAX_KEYS];
	int key_columns[INDEX_MAX_KEYS];
	int key_count;
	ScanKeyData bounds[BTMaxStrategyNumber + 1]; /* on the first column of the order */
	ScanDirection direction;
	TupleTableSlot *stored; /* the row found, as in the table */
	TupleTableSlot *row;	/* and as in target->desc */
} Finder;

extern Target *target_create(Oid relid, List *names, List *key, RowMatch match);
extern void target_ensure_index(const Target *target);
extern void target_drop_other_indexes(Oid relid, const Target *target);
extern bool target_updates_are_safe(const Target *target);

extern Finder *finder_open(const Target *target, bool whole_table);
extern void finder_seek(Finder *finder, TupleTableSlot *row);
extern void finder_seek_range(Finder *finder, TupleTableSlot *row, StrategyNumber strategy,
							  const Datum *bound);
extern bool finder_next(Finder *finder);
extern void finder_fetch(Finder *finder, ItemPointer tid);
extern bool finder_find_key(Finder *finder, TupleTableSlot *row);
extern void finder_close(Finder *finder);

#endif
