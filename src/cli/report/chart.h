/*
 * The chart of a dataset's recent refreshes.
 */
#ifndef PGDLT_REPORT_CHART_H
#define PGDLT_REPORT_CHART_H

#include "lib/stringinfo.h"

#include "cli/util/array.h"

extern void chart_write(StringInfo out, const Array *refreshes);

#endif
