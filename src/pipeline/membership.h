/*
 * Who may put datasets in a pipeline.
 */
#ifndef DLT_MEMBERSHIP_H
#define DLT_MEMBERSHIP_H

#include "catalog/dataset.h"

extern bool membership_is_open(const char *name, Dataset *newcomer);
extern void membership_require(const char *name, List *newcomers, bool is_by_name);
extern void membership_check_definition(Dataset *dataset, bool is_new, const char *pipeline);

#endif
