/*
 * Refusing a full refresh that would lose rows.
 */
#ifndef DLT_LOSS_H
#define DLT_LOSS_H

#include "catalog/dataset.h"

extern void loss_refuse_if_streamed(const Dataset *dataset, List *full_ids, const char *verb);
extern void loss_check(const Dataset *dataset, List *flows, List *full_ids, bool allow_loss);

#endif
