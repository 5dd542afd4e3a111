/*
 * Reading all that a topic holds now, to compare it with what a flow has read.
 */
#ifndef DLT_KAFKA_CENSUS_H
#define DLT_KAFKA_CENSUS_H

#include "source/kafka/flow_offsets.h"

typedef struct Census
{
	bool is_thinned; /* a message that was read may be gone */
	bool has_holes;	 /* an untrusted offset holds no message */
} Census;

/* It is called in a memory context that is reset before the next message. */
typedef void (*CensusCallback)(const Message *message, bool was_read, void *arg);

extern Census census_take(const FlowOffsets *flow_offsets, CensusCallback callback, void *arg);

#endif
