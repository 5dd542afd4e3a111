/*
 * Which datasets must start over in one transaction.
 */
#ifndef DLT_RESTART_H
#define DLT_RESTART_H

#include "catalog/update.h"

extern bool restart_is_due(const Update *update, const Dataset *dataset);
extern List *restart_widen_job(const Update *update, List *dataset_ids);

#endif
