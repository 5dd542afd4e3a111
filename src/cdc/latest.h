/*
 * Applying events to a table that keeps the latest row per key: SCD type 1.
 */
#ifndef DLT_LATEST_H
#define DLT_LATEST_H

#include "cdc/cutoffs.h"
#include "cdc/queue.h"
#include "write/writer.h"

extern void latest_apply(EventQueue *queue, const Cutoffs *truncates, Tally *tally);

#endif
