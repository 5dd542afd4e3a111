/*
 * Finding a target's rows by key.
 */
#ifndef DLT_FINDER_H
#define DLT_FINDER_H

#include "access/genam.h"
#include "access/tableam.h"

#include "write/sweep.h"
#include "write/target.h"

typedef struct Finder
{
	const Target *target;
	Relation table;
	Relation index; /* NULL if the whole table is searched */
	bool by_hash;	/* the index is on a hash of the key */
	Snapshot snapshot;
	IndexScanDesc index_scan;
	TableScanDesc table_scan;
	ScanKeyData keys[INDEX_MAX_KEYS];
	int key_columns[INDEX_MAX_KEYS];
	int key_count;
	ScanKeyData bounds[BTMaxStrategyNumber + 1]; /* by strategy, for the order's first column */
	ScanDirection direction;
	Sweep *sweep;
	int swept; /* rows that the sweep has for finder_next(), 0 or 1; -1 to use the scan */
	TupleTableSlot *stored; /* the row found, as in the table */
	TupleTableSlot *row;	/* and as in target->desc */
} Finder;

extern Finder *finder_open(const Target *target, bool whole_table);
extern Finder *finder_open_for_keys(const Target *target, int64 key_count);
extern void finder_seek_onward(Finder *finder, TupleTableSlot *row);
extern void finder_seek(Finder *finder, TupleTableSlot *row);
extern void finder_seek_range(Finder *finder, TupleTableSlot *row, StrategyNumber strategy,
							  const Datum *bound);
extern bool finder_next(Finder *finder);
extern void finder_fetch(Finder *finder, ItemPointer tid);
extern bool finder_find_key(Finder *finder, TupleTableSlot *row);
extern bool finder_next_of_key(Finder *finder, TupleTableSlot *row);
extern void finder_close(Finder *finder);

extern bool finder_target_is_empty(const Target *target);

#endif
