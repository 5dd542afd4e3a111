/*
 * Finding the offsets of many topics at once.
 */
#ifndef DLT_KAFKA_WATERMARKS_H
#define DLT_KAFKA_WATERMARKS_H

#include "kafka/outlet.h"

typedef struct Watermarks
{
	Outlet *outlet;
	int partitions; /* each array has so many offsets */
	int64 *starts;
	int64 *ends;
	int64 *later; /* of the first message that is later than the outlet's stamp; or -1 */
} Watermarks;

extern List *watermarks_find_missing(Client *client, List *outlets);
extern List *watermarks_count_partitions(Client *client, List *outlets);
extern List *watermarks_find(Client *client, List *outlets);

#endif
