/*
 * Starting a topic's ranks above those that its flow's target holds.
 */
#ifndef DLT_SOURCE_KAFKA_FLOOR_H
#define DLT_SOURCE_KAFKA_FLOOR_H

#include "pipeline/plan.h"
#include "source/kafka/flow_offsets.h"

extern void floor_raise(FlowOffsets *flow_offsets, const FlowPlan *plan);

#endif
