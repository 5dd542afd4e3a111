/*
 * Defining expectations.
 */
#ifndef DLT_EXPECT_H
#define DLT_EXPECT_H

#include "catalog/dataset.h"

extern void expect_rebind_all(const Dataset *dataset);

#endif
