/*
 * Running the flows of apply_changes that read CHANGES.
 */
#ifndef DLT_FLOW_MIRRORING_H
#define DLT_FLOW_MIRRORING_H

#include "flow/run.h"

extern void mirroring_run(void *runs);

#endif
