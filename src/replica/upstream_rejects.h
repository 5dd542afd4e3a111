/*
 * Telling a replica of the change events that a table on their way has set aside.
 */
#ifndef DLT_REPLICA_UPSTREAM_REJECTS_H
#define DLT_REPLICA_UPSTREAM_REJECTS_H

#include "replica/effects.h"

extern void upstream_rejects_tell(Replicator *self);

#endif
