/*
 * Finding the offsets of many topics at once.
 */
#ifndef DLT_KAFKA_WATERMARKS_H
#define DLT_KAFKA_WATERMARKS_H

#include "kafka/remote_topic.h"

typedef struct Watermarks
{
	RemoteTopic *remote;
	int partitions; /* each array has so many offsets */
	int64 *starts;
	int64 *ends;
	int64 *later; /* of the first message that is later than the topic's stamp; or -1 */
} Watermarks;

extern List *watermarks_find_missing(Client *client, List *remotes);
extern List *watermarks_count_partitions(Client *client, List *remotes);
extern List *watermarks_find(Client *client, List *remotes);

#endif
