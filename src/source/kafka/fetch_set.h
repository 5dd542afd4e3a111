/*
 * All that one refresh or job takes in from Kafka.
 */
#ifndef DLT_SOURCE_KAFKA_FETCH_SET_H
#define DLT_SOURCE_KAFKA_FETCH_SET_H

#include "source/kafka/topic_scan.h"

typedef struct FetchSet FetchSet;

extern FetchSet *fetch_set_create(bool is_continuous);
extern void fetch_set_add(FetchSet *fetch_set, const Dataset *dataset, const Flow *flow,
						  List *calls, bool starts_over);
extern List *fetch_set_scans(const FetchSet *fetch_set, const Flow *flow);
extern bool fetch_set_has_more(const FetchSet *fetch_set);
extern void fetch_set_end(FetchSet *fetch_set);

#endif
