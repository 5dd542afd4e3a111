/*
 * The end of a refresh of a streaming table of totals.
 */
#ifndef DLT_FLOW_TOTALS_H
#define DLT_FLOW_TOTALS_H

#include "flow/run.h"

extern void totals_finish(const FlowRun *model);

#endif
