/*
 * Creating topics and sending messages.
 */
#ifndef DLT_KAFKA_PRODUCER_H
#define DLT_KAFKA_PRODUCER_H

#include "kafka/client.h"

typedef struct TopicConfig
{
	int partitions;
	int replicas;	/* -1: as the brokers' default */
	List *settings; /* names and values in turn */
} TopicConfig;

typedef struct Outgoing
{
	Slice key;
	Slice value;
	const char *record; /* these two are its headers */
	const char *seq;
} Outgoing;

extern Client *producer_open(const KafkaServer *server, ClientKind kind);
extern List *producer_find_missing(Client *client, List *topics);
extern bool producer_create_topics(Client *client, List *names, const TopicConfig *config);
extern void producer_send(Client *client, rd_kafka_topic_t *topic, const Outgoing *message);
extern void producer_flush(Client *client);

#endif
