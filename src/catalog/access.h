/*
 * Finding a dataset by its name, and the right to work on it.
 */
#ifndef DLT_ACCESS_H
#define DLT_ACCESS_H

#include "catalog/dataset.h"

extern void access_begin(const char *function);
extern void access_set_busy(bool is_busy);
extern Dataset *access_find_sink(const char *name);
extern void access_refuse_delivering(const Dataset *dataset, const char *verb);
extern Dataset *access_find(const char *name);
extern void access_require_owner(const Dataset *dataset);
extern Dataset *access_lock(const Dataset *dataset);
extern Dataset *access_open(const char *name);
extern Dataset *access_open_sink(const char *name);
extern void access_require_kind(const Dataset *dataset, DatasetKind kind);
extern List *access_visible_datasets(void);
extern bool access_acts_for(Oid role);

#endif
