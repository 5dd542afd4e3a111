/*
 * Putting right what a sink's topics have and should not.
 */
#ifndef DLT_DEMUX_REPAIR_H
#define DLT_DEMUX_REPAIR_H

#include "demux/sender.h"

extern void repair_topics(Publisher *publisher, Sender *sender);

#endif
