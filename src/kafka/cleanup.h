/*
 * What the brokers' log cleaner may do to a topic.
 */
#ifndef DLT_KAFKA_CLEANUP_H
#define DLT_KAFKA_CLEANUP_H

#include "kafka/tap.h"

extern const Cleanup *cleanup_of_topic(Tap *tap);

#endif
