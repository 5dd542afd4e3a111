/*
 * Applying a snapshot: all the rows that a target should now have.
 */
#ifndef DLT_SNAPSHOT_H
#define DLT_SNAPSHOT_H

#include "nodes/parsenodes.h"

#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "catalog/update.h"
#include "write/writer.h"

extern void snapshot_apply(const Update *update, const Dataset *dataset, const Flow *flow,
						   const Query *query, bool is_full, Tally *tally);

#endif
