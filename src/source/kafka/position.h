/*
 * Giving change events their _source_position.  This is for rank.c alone.
 */
#ifndef DLT_KAFKA_POSITION_H
#define DLT_KAFKA_POSITION_H

#include "source/kafka/rank.h"
#include "source/kafka/repeats.h"

/* This works on copies, so that a batch can be tried again. */
struct Ranker
{
	KafkaTopic topic;
	KafkaOffset *offsets; /* for each partition */
	int count;			  /* of partitions */
	bool has_events;
	bool is_keyed;	   /* the target is, so even messages without a key need an order */
	bool orders_keys;  /* between partitions */
	bool is_merged;	   /* messages come in the order in which they were written */
	int refuted;	   /* the partitioners that do not explain this batch */
	TopicRanks before; /* what a message must outrank: the earlier batches, or all if merged */
	Repeats *repeats;  /* NULL unless the query reads _source_position */
};

/* Note that the order between partitions matters here.  False if the batch does not give it. */
static inline bool
ranker_require_merge(Ranker *self)
{
	self->topic.ranks.is_scattered |= self->orders_keys;
	return self->is_merged || !self->orders_keys;
}

/* Has a seek brought the message back, with the ranks that it had? */
static inline bool
offset_is_reread(const KafkaOffset *offset, const Message *message)
{
	return message->offset < offset->furthest && !offset->ranks.has_skipped;
}

extern bool position_rank(Ranker *self, const Message *message, const LogPlace *place,
						  bool is_deleted, Rank *rank);

#endif
