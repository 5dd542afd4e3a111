/*
 * Quarantined rows as rows again.
 */
#ifndef DLT_FLOW_QUARANTINED_H
#define DLT_FLOW_QUARANTINED_H

#include "executor/tuptable.h"
#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

#include "catalog/dataset.h"
#include "catalog/quarantine.h"

extern void quarantined_read(const Quarantined *entry, Oid relid, TupleTableSlot *row);
extern int64 quarantined_remove(const Dataset *dataset, const Query *search,
								QueryEnvironment *environment, int64 *untested);
extern int64 quarantined_purge(const Dataset *dataset, const Query *search);

#endif
