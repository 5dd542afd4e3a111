/*
 * What dlt.explain says of feeds and sinks.
 */
#ifndef DLT_DEMUX_EXPLAIN_H
#define DLT_DEMUX_EXPLAIN_H

#include "lib/stringinfo.h"

#include "demux/feed.h"

extern void feed_explain(StringInfo out, const Dataset *dataset, const Flow *flow,
						 const ViewPlan *watch);

#endif
