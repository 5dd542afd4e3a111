/*
 * Reading a range of offsets in each partition of a topic.
 */
#ifndef DLT_KAFKA_RANGES_H
#define DLT_KAFKA_RANGES_H

#include "kafka/consumer.h"

typedef void (*RangeCallback)(const Message *message, void *arg);

extern void ranges_read(Consumer *consumer, int count, const int64 *starts, const int64 *ends,
						RangeCallback callback, void *arg);

#endif
