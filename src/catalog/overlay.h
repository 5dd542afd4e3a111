/*
 * What a dry run has written to the catalog, for table.c.
 */
#ifndef DLT_CATALOG_OVERLAY_H
#define DLT_CATALOG_OVERLAY_H

#include "access/genam.h"

typedef struct OverlayScan OverlayScan;

extern void overlay_insert(Relation table, HeapTuple row);
extern void overlay_delete(Relation table, HeapTuple row);

extern OverlayScan *overlay_begin_scan(Relation table, Relation index, ScanKey keys, int key_count,
									   ScanDirection direction);
extern HeapTuple overlay_next(OverlayScan *self, SysScanDesc stored);

#endif
