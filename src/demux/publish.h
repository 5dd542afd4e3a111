/*
 * Publishing the entries of a feed or an outbox.
 */
#ifndef DLT_DEMUX_PUBLISH_H
#define DLT_DEMUX_PUBLISH_H

#include "catalog/event.h"
#include "catalog/sink.h"
#include "write/writer.h"

extern bool sink_publish(const Update *update, const Dataset *dataset, const Dataset *source,
						 bool is_settled, Tally *tally);
extern void sink_start_over(Sink *sink);
extern void sink_start_topic_over(const Sink *sink, const char *topic);

#endif
