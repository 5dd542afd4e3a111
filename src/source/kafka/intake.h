/*
 * All that one refresh or job takes in from Kafka.
 */
#ifndef DLT_KAFKA_INTAKE_H
#define DLT_KAFKA_INTAKE_H

#include "source/kafka/bookmark.h"

typedef struct Intake Intake;
typedef struct Fetch Fetch;

/* One flow's reading of one topic. */
typedef struct Passage
{
	Bookmark *bookmark; /* as it was before */
	int stream;			/* which of the flow's calls of read_kafka this is for */
	KafkaOffset *moved; /* for each partition, with its last message so far */
	Fetch *fetch;
} Passage;

extern Intake *intake_create(bool is_continuous);
extern void intake_add(Intake *intake, const Dataset *dataset, const Flow *flow, List *calls,
					   bool starts_over);
extern List *intake_passages(const Intake *intake, const Flow *flow);
extern bool intake_has_more(const Intake *intake);
extern void intake_end(Intake *intake);

extern bool passage_begin(Passage *passage);
extern const Message *passage_next(Passage *passage);
extern void passage_end(Passage *passage);

#endif
