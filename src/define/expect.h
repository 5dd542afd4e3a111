/*
 * Defining expectations.
 */
#ifndef DLT_EXPECT_H
#define DLT_EXPECT_H

#include "catalog/dataset.h"
#include "catalog/expectation.h"

extern void expect_set(Dataset *dataset, char *name, ExpectAction action, char *condition);
extern void expect_rebind_all(const Dataset *dataset);

#endif
