/*
 * Setting and checking a flow's offsets, other than by reading.
 */
#ifndef DLT_SOURCE_KAFKA_SEEK_H
#define DLT_SOURCE_KAFKA_SEEK_H

#include "catalog/dataset.h"
#include "catalog/flow.h"

extern void kafka_pin_latest(const Dataset *dataset, const Flow *flow, List *calls);
extern List *kafka_open_bookmarks(const Dataset *dataset, const Flow *flow, List *calls,
								  const char *only_topic, List **clients);
extern int kafka_seek(List *bookmarks, int64 to);
extern char *kafka_find_loss(const Dataset *dataset, const Flow *flow, List *calls);

#endif
