/*
 * Watching users' own writes to datasets.
 */
#ifndef DLT_GUARD_H
#define DLT_GUARD_H

#include "catalog/dataset.h"

#define GUARD_TRIGGER "dlt_guard"

extern void guard_set(const Dataset *dataset);
extern void guard_keep_triggers_enabled(Oid relid);

#endif
