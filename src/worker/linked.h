/*
 * Which datasets must be refreshed in one transaction, since foreign keys link them.
 */
#ifndef DLT_LINKED_H
#define DLT_LINKED_H

#include "catalog/update.h"

extern List *linked_widen_job(const Update *update, List *dataset_ids);
extern char *linked_hint(const Dataset *dataset);

#endif
