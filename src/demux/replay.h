/*
 * Serving a store that polls, whichever history its position is from.
 */
#ifndef DLT_DEMUX_REPLAY_H
#define DLT_DEMUX_REPLAY_H

#include "demux/table.h"

extern void replay_read(const Dataset *feed, EntryRange range, RowSink sink);

#endif
