/*
 * Making room for a key that has a null in some of its columns.
 */
#ifndef DLT_CDC_NULL_KEYS_H
#define DLT_CDC_NULL_KEYS_H

#include "cdc/layout.h"

extern void null_keys_admit_rows(const Layout *layout);
extern void null_keys_admit_events(const Layout *layout);
extern char *null_keys_find_constraint(const Dataset *dataset);

#endif
