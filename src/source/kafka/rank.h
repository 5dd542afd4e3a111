/*
 * Giving messages their _seq and _source_position.
 */
#ifndef DLT_KAFKA_RANK_H
#define DLT_KAFKA_RANK_H

#include "source/kafka/flow_offsets.h"
#include "source/message/reject.h"

typedef struct Ranker Ranker;

extern bool rank_has_events(const KafkaCall *call);
extern bool rank_is_wanted(const KafkaCall *call);

extern Ranker *ranker_begin(const FlowOffsets *flow_offsets, bool is_merged);
extern TimestampTz ranker_time(const Ranker *self, int32 partition);
extern bool ranker_next(Ranker *self, const Message *message, const LogPlace *place,
						bool is_deleted, Rank *rank);
extern void ranker_end(Ranker *self, FlowOffsets *flow_offsets);

extern void rank_start_above(FlowOffsets *flow_offsets, int64 seq, int64 position);
extern void rank_start_anew(FlowOffsets *flow_offsets);
extern void rank_go_back(FlowOffsets *flow_offsets, KafkaOffset *offset);

#endif
