/*
 * The first and last steps of a definition, which are the same for every kind of dataset.
 */
#ifndef DLT_DEFINE_COMMON_H
#define DLT_DEFINE_COMMON_H

#include "nodes/primnodes.h"

#include "catalog/dataset.h"

extern Dataset *define_find(const RangeVar *name);
extern Dataset *define_create_table(RangeVar *name, DatasetKind kind, const char *shape);
extern bool define_label(Dataset *dataset, const char *comment, char *pipeline);
extern void define_settle(Dataset *dataset);
extern void define_record(const Dataset *dataset, bool is_new, const char *change);

#endif
