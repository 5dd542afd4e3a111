/*
 * Keeping users' writes out of the tables that only a refresh may write.
 */
#ifndef DLT_GUARD_H
#define DLT_GUARD_H

#include "catalog/dataset.h"

#define GUARD_TRIGGER "dlt_guard"

extern void guard_set(const Dataset *dataset);
extern void guard_keep_enabled(const Dataset *dataset);

#endif
