/*
 * How far flows are behind in Kafka's topics.
 */
#ifndef DLT_SOURCE_KAFKA_LAG_H
#define DLT_SOURCE_KAFKA_LAG_H

#include "catalog/dataset.h"
#include "catalog/flow.h"

/* Remembers what the brokers have told, and which did not answer, so that each is asked once. */
typedef struct LagCache LagCache;

typedef struct TopicLag
{
	int64 messages;
	bool is_live; /* else some brokers did not answer, and their ends are as last seen */
} TopicLag;

extern LagCache *lag_cache_create(MemoryContext context);
extern TopicLag lag_find(LagCache *cache, const Dataset *dataset, const Flow *flow, List *calls);

#endif
