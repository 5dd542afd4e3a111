/*
 * How far a sink and its topics have come, by the catalog alone.
 */
#ifndef DLT_DEMUX_STATUS_H
#define DLT_DEMUX_STATUS_H

#include "catalog/dataset.h"

typedef struct SinkStatus
{
	int64 entries; /* beyond the sink's position */
	bool has_work;
	char *failure; /* why it or one of its topics is not being served, or NULL */
} SinkStatus;

typedef enum TopicState
{
	TOPIC_FRESH,
	TOPIC_STALE,
	TOPIC_FAILED
} TopicState;

/* A row of dlt.store_topics. */
typedef struct StoreStatus
{
	const char *store;
	const char *topic;
	bool is_shared;
	TopicState state;
	const char *error; /* or NULL */
	int64 stamp;	   /* of the topic's latest message that the sink knows, in milliseconds */
} StoreStatus;

extern SinkStatus sink_status(const Dataset *dataset, const Dataset *feed);
extern List *sink_store_statuses(const Dataset *dataset, const Dataset *feed);

#endif
