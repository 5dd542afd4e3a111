/*
 * The source's transactions that a batch of change events may have cut in two.
 */
#ifndef DLT_FRONTIER_H
#define DLT_FRONTIER_H

#include "datatype/timestamp.h"

#define UNKNOWN_PARTITION (-1)

typedef struct Frontier Frontier;

extern Frontier *frontier_create(void);
extern void frontier_note(Frontier *self, int32 partition, int64 seq, TimestampTz transaction);
extern bool frontier_is_open(Frontier *self, TimestampTz transaction);

#endif
