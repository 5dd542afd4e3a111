/*
 * Refreshing datasets in the middle of a migration.
 */
#ifndef DLT_DRAIN_H
#define DLT_DRAIN_H

#include "catalog/dataset.h"

extern ErrorData *drain_refresh(const Dataset *dataset, bool upstream);
extern void drain_column(Oid relid, const char *name, bool cascades);

#endif
