/*
 * Keeping a log within dlt.max_log_size.
 */
#ifndef DLT_LIMIT_H
#define DLT_LIMIT_H

#include "capture/log.h"

extern bool limit_is_due(const Batch *batch);
extern void limit_check(int32 source_id);

#endif
