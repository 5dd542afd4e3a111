/*
 * Setting a table's retention.
 */
#ifndef DLT_DEFINE_EXPIRY_H
#define DLT_DEFINE_EXPIRY_H

#include "datatype/timestamp.h"

#include "catalog/dataset.h"

extern void expiry_set(Dataset *dataset, const char *column, const Interval *keep,
					   bool is_declared);
extern void expiry_settle(const Dataset *dataset, List *flows);

#endif
