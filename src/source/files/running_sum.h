/*
 * The checksum of a file, taken from the bytes that are read from it anyway.
 */
#ifndef DLT_SOURCE_FILES_RUNNING_SUM_H
#define DLT_SOURCE_FILES_RUNNING_SUM_H

#include "format/span.h"

extern FileSpan running_sum_begin(FileSpan span);
extern uint32 running_sum_end(FileSpan span);

#endif
