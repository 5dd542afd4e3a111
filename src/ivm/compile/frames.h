/*
 * Working out how far window functions look from their row.
 */
#ifndef DLT_FRAMES_H
#define DLT_FRAMES_H

#include "ivm/step/window.h"

extern Node *frames_split_aggregates(Node *targets, List *clauses);
extern Windowing *frames_analyze(List *partition, List *order, List *clauses, List *functions);

#endif
