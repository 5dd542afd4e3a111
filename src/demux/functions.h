/*
 * Finding the feed that a sink publishes.
 */
#ifndef DLT_DEMUX_FUNCTIONS_H
#define DLT_DEMUX_FUNCTIONS_H

#include "catalog/dataset.h"

extern Dataset *feed_of_sink(const Dataset *sink);

#endif
