/*
 * Reading a sink's topics back.
 */
#ifndef DLT_DEMUX_READBACK_H
#define DLT_DEMUX_READBACK_H

#include "catalog/flow.h"
#include "demux/publisher.h"
#include "format/message/message.h"

/* Takes a message of one of the sink's routes, in a short-lived memory context. */
typedef void (*MessageTaker)(Destination *destination, const Message *message, const Flow *route,
							 int64 seq, void *arg);

extern void readback_run(Publisher *publisher, List *destinations, MessageTaker take, void *arg);

#endif
