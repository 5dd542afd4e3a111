/*
 * What the compaction of a topic means for the datasets that read it.
 */
#ifndef DLT_SOURCE_KAFKA_COMPACTION_H
#define DLT_SOURCE_KAFKA_COMPACTION_H

#include "source/kafka/flow_offsets.h"

extern char *compaction_find_loss(const Dataset *dataset, List *flows);
extern void compaction_refuse_gap(const FlowOffsets *flow_offsets, List *flows);
extern bool compaction_pass_gaps(const Dataset *dataset, List *offsets_list);

#endif
