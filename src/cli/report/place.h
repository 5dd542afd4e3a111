/*
 * How far down its column each slot goes.
 */
#ifndef PGDLT_REPORT_PLACE_H
#define PGDLT_REPORT_PLACE_H

#include "cli/report/layout.h"

extern void place_slots(Layout *layout);

#endif
