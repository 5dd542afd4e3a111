/*
 * Kafka servers: the clusters that a superuser has opened to flows and sinks.
 */
#ifndef DLT_KAFKA_SERVER_H
#define DLT_KAFKA_SERVER_H

#include "nodes/pg_list.h"

#define MAX_TOPIC_BYTES 249

/* As one role may use it.  It holds secrets, so only its name may be shown. */
typedef struct KafkaServer
{
	char *name;
	List *properties; /* for librdkafka; these three of DefElem */
	List *token_options;
	List *registry_options;
	const char *mechanism; /* of SASL, if the protocol has that */
	char *group;		   /* to which flows also commit their offsets, or NULL */
	bool reports;		   /* false if they commit to no group at all */
	char *identity;		   /* the same for two that would connect alike */
} KafkaServer;

extern KafkaServer *kafka_server_get(const char *name, Oid role);
extern char *kafka_option(List *options, const char *name);

extern bool topic_name_is_valid(const char *name);
extern void topic_name_check(const char *name);

#endif
