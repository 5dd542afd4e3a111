/*
 * Finding what has become of a sink's topics.
 */
#ifndef DLT_DEMUX_INSPECT_H
#define DLT_DEMUX_INSPECT_H

#include "demux/publisher.h"

extern void inspect_topics(Publisher *publisher);

#endif
