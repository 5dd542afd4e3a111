/* Repairing a dataset's triggers and readers, in a transaction of its own. */
#ifndef DLT_PIPELINE_REPAIR_H
#define DLT_PIPELINE_REPAIR_H

#include "catalog/dataset.h"

extern void repair_readers(const Dataset *dataset);
extern void repair_readers_at_commit(const Dataset *dataset);

#endif
