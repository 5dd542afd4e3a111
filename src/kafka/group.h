/*
 * Writing and reading the offsets of a consumer group, without joining it.
 */
#ifndef DLT_KAFKA_GROUP_H
#define DLT_KAFKA_GROUP_H

#include "kafka/client.h"

typedef struct GroupOffset
{
	const char *topic;
	int32 partition;
	int64 position;	  /* negative if the group has none */
	const char *note; /* the offset's metadata */
} GroupOffset;

extern Client *group_connect(const KafkaServer *server, const char *group);
extern void group_commit(Client *client, const char *group, List *offsets);
extern void group_fetch(Client *client, const char *group, List *offsets);

#endif
