/*
 * Setting and checking a flow's offsets, other than by reading.
 */
#ifndef DLT_SOURCE_KAFKA_SEEK_H
#define DLT_SOURCE_KAFKA_SEEK_H

#include "source/kafka/flow_offsets.h"

extern TopicWatermarks *kafka_open_watermarks(List **clients, const Dataset *dataset,
											  const KafkaCall *call, const char *topic,
											  bool may_be_missing);
extern void kafka_close_clients(List *clients);

extern void kafka_pin_latest(const Dataset *dataset, const Flow *flow, List *calls);
extern List *kafka_open_offsets(const Dataset *dataset, const Flow *flow, List *calls,
								const char *only_topic, List **clients);
extern bool kafka_pass_gaps(FlowOffsets *flow_offsets);
extern int kafka_seek(List *offsets_list, int64 to, bool has_gap);
extern char *kafka_find_loss(const Dataset *dataset, const Flow *flow, List *calls);

#endif
