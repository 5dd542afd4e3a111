/*
 * Keeping a dataset's partitions in step with DDL on its table.
 */
#ifndef DLT_DEFINE_PARTITIONS_H
#define DLT_DEFINE_PARTITIONS_H

#include "catalog/dataset.h"

extern void partitions_admit(const Dataset *dataset, Oid partition);
extern void partitions_follow_owner(const Dataset *dataset);
extern void partitions_follow_schema(const Dataset *dataset);
extern void partitions_follow_name(const Dataset *dataset, const char *old_name);
extern void partitions_follow_identity(const Dataset *dataset);
extern void partitions_before_drop(Oid relid);

#endif
