/*
 * Removing the expired rows of a table, in a refresh.
 */
#ifndef DLT_FLOW_EXPIRE_H
#define DLT_FLOW_EXPIRE_H

#include "flow/driver.h"

extern int64 expire_rows(const Driver *driver, RefreshItem *item);
extern void expire_report(const Driver *driver, RefreshItem *item);

#endif
