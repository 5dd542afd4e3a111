/*
 * Sending messages.
 */
#ifndef DLT_KAFKA_PRODUCER_H
#define DLT_KAFKA_PRODUCER_H

#include "format/message/message.h"
#include "kafka/remote_topic.h"

#define WRITER_HEADER "dlt.writer"

typedef struct Outgoing
{
	Slice key;
	Slice value;
	Slice record; /* these three are its headers */
	Slice seq;
	Slice writer;
	bool is_reset; /* it has that header too */
} Outgoing;

typedef struct Producer
{
	Client *client;
	List *remotes; /* all that it may send to */
} Producer;

extern Client *producer_connect(const KafkaServer *server, ClientKind kind);
extern bool producer_send(const Producer *producer, RemoteTopic *remote, const Outgoing *message);
extern void producer_flush(const Producer *producer);

#endif
