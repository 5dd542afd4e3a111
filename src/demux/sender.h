/*
 * Sending entries as messages.
 */
#ifndef DLT_DEMUX_SENDER_H
#define DLT_DEMUX_SENDER_H

#include "executor/tuptable.h"

#include "catalog/sink.h"
#include "kafka/producer.h"

/* A topic, and whose entries it gets. */
typedef struct Destination
{
	char *topic;
	char *store; /* or NULL */
	bool with_shared;
	bool is_new; /* it has to be sent all that it would have had */
	bool is_deleted;

	rd_kafka_topic_t *handle; /* these two are set when first needed */
	int32 *schema_ids;
} Destination;

typedef struct Sender Sender;

extern Sender *sender_create(const Sink *sink, Client *client, List *routes);
extern bool sender_load(Sender *self, TupleTableSlot *entry);
extern void sender_send(Sender *self, Destination *destination);

#endif
