/*
 * Putting the messages of a topic's partitions in the order in which they were written.
 */
#ifndef DLT_KAFKA_MERGE_H
#define DLT_KAFKA_MERGE_H

#include "source/kafka/fetch_set.h"

typedef struct Merge Merge;

extern Merge *merge_create(TopicScan *scan, MessageDecoder *decoder);
extern void merge_rewind(Merge *self);
extern const Message *merge_next(Merge *self);
extern void merge_free(Merge *self);

#endif
