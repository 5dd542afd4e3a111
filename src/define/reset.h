/*
 * Taking a streaming table back to before its first refresh.
 */
#ifndef DLT_RESET_H
#define DLT_RESET_H

#include "catalog/dataset.h"

extern void reset_rows(Dataset *dataset, const char *message);
extern List *reset_selected(const char *selector, bool allows_loss);

#endif
