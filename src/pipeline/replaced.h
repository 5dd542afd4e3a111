/*
 * What it means for a flow that a table which it reads has been replaced.
 */
#ifndef DLT_REPLACED_H
#define DLT_REPLACED_H

#include "capture/position.h"
#include "catalog/dataset.h"
#include "catalog/flow.h"
#include "catalog/moved.h"

extern Oid replaced_by(const MovedInput *input);
extern Oid replaced_find_usurper(const Flow *flow);

extern bool replaced_cut_backlog(const Dataset *dataset, const Flow *flow, const Log *log,
								 const Reader *reader, Snapshot snapshot, Backlog *backlog);
extern bool replaced_has_stopped(const Dataset *dataset, const Flow *flow, const Reader *reader,
								 Backlog *backlog);
extern char *replaced_describe_stop(const Flow *flow, Oid relid);
extern Oid replaced_table(const Reader *reader);
extern bool replaced_has_rows_of(const Dataset *dataset, const Flow *flow, const Reader *reader,
								 Oid relid, Oid old_relid);

#endif
