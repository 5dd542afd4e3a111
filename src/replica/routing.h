/*
 * Deciding what a message does to a replica, before the flow's query sees it.
 */
#ifndef DLT_REPLICA_ROUTING_H
#define DLT_REPLICA_ROUTING_H

#include "replica/effects.h"

extern bool routing_is_delete(Datum deleted, Datum operation);
extern bool routing_admit(TupleTableSlot *message, void *arg);
extern void routing_reject(Replicator *self, TupleTableSlot *message);
extern bool routing_reset(Replicator *self, TupleTableSlot *message);
extern void routing_begin(Replicator *self, Registry *registry);

#endif
