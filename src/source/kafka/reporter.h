/*
 * Telling Kafka how far this database's flows have read.
 */
#ifndef DLT_SOURCE_KAFKA_REPORTER_H
#define DLT_SOURCE_KAFKA_REPORTER_H

#include "source/kafka/flow_offsets.h"

extern void reporter_note_offsets(const FlowOffsets *flow_offsets, bool is_continuous);

#endif
