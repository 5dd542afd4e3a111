/*
 * The topics of a sink.
 */
#ifndef DLT_DEMUX_TOPICS_H
#define DLT_DEMUX_TOPICS_H

#include "catalog/sink.h"
#include "kafka/producer.h"

extern void topics_check(const Sink *sink, bool is_of_feed);
extern char *topic_of_store(const Sink *sink, const char *store);
extern char *topic_of_copy(const Sink *sink, int copy);
extern int copy_of_store(const Sink *sink, const char *store);
extern TopicConfig topics_config(const Sink *sink);

#endif
