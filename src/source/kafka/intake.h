/*
 * All that one refresh or job takes in from Kafka.
 */
#ifndef DLT_KAFKA_INTAKE_H
#define DLT_KAFKA_INTAKE_H

#include "source/kafka/bookmark.h"

typedef struct Intake Intake;
typedef struct Fetch Fetch;

/* How far a passage has come in one partition. */
typedef struct Stride
{
	int64 last; /* the offset of its last message */
	uint32 last_checksum;
	int64 next;
	int64 new_count; /* of the messages that had never been read */
	bool has_holes;	 /* it has passed untrusted offsets that hold no message */
} Stride;

/* One flow's reading of one topic. */
typedef struct Passage
{
	Bookmark *bookmark; /* as it was before, until passage_end() */
	int stream;			/* which of the flow's calls of read_kafka this is for */
	Stride *strides;	/* for each partition */
	Fetch *fetch;
	bool has_passed_gap; /* in a sink's topic */
} Passage;

extern Intake *intake_create(bool is_continuous);
extern void intake_add(Intake *intake, const Dataset *dataset, const Flow *flow, List *calls,
					   bool starts_over);
extern List *intake_passages(const Intake *intake, const Flow *flow);
extern bool intake_has_more(const Intake *intake);
extern void intake_end(Intake *intake);

extern bool passage_begin(Passage *passage);
extern const Message *passage_next(Passage *passage);
extern bool passage_end(Passage *passage);
extern void passage_catch_up(Passage *passage);

#endif
