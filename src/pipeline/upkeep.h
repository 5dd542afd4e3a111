/*
 * Changing capture for a refresh, in a transaction of its own.
 */
#ifndef DLT_UPKEEP_H
#define DLT_UPKEEP_H

#include "catalog/dataset.h"

extern void upkeep_set_readers(const Dataset *dataset);
extern void upkeep_set_readers_later(const Dataset *dataset);

#endif
