/*
 * Sending entries as messages.
 */
#ifndef DLT_DEMUX_SENDER_H
#define DLT_DEMUX_SENDER_H

#include "catalog/flow.h"
#include "demux/publisher.h"

typedef struct Sender Sender;

extern Sender *sender_create(Publisher *publisher);
extern bool sender_isolate_errors(Sender *self, int64 *seq);

extern bool sender_load(Sender *self, TupleTableSlot *entry);
extern const Flow *sender_route(const Sender *self);
extern Slice sender_key(Sender *self);
extern void sender_keep_seq(Sender *self);
extern void sender_send(Sender *self, Destination *destination);
extern void sender_send_reset(Sender *self, Destination *destination);
extern void sender_send_tombstone(Sender *self, Destination *destination, const char *record,
								  Slice key);

extern bool route_goes_elsewhere(const Flow *route, const Sink *sink,
								 const Destination *destination);

#endif
