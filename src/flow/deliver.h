/*
 * Refreshing a feed or a sink.
 */
#ifndef DLT_FLOW_DELIVER_H
#define DLT_FLOW_DELIVER_H

#include "catalog/event.h"
#include "write/writer.h"

extern void deliver_dataset(const Update *update, Dataset *dataset, List *flows, bool full_refresh,
							Tally *tally);

#endif
