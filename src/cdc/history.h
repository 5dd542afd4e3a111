/*
 * Applying events to a table that keeps each key's versions: SCD type 2.
 */
#ifndef DLT_HISTORY_H
#define DLT_HISTORY_H

#include "cdc/cutoffs.h"
#include "cdc/queue.h"
#include "write/writer.h"

extern void history_apply(EventQueue *queue, Cutoffs *truncates, Tally *tally);

#endif
