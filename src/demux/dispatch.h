/*
 * Sending each of a sink's topics the entries that it lacks.
 */
#ifndef DLT_DEMUX_DISPATCH_H
#define DLT_DEMUX_DISPATCH_H

#include "demux/sender.h"

extern void dispatch_entries(Publisher *publisher, Sender *sender);

#endif
