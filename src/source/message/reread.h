/*
 * Decoding a change event a second time, for what a replica needs to know beside its row.
 */
#ifndef DLT_SOURCE_MESSAGE_REREAD_H
#define DLT_SOURCE_MESSAGE_REREAD_H

#include "kafka/registry.h"
#include "source/message/call.h"

typedef struct Rereader Rereader;

extern Rereader *rereader_create(const KafkaCall *call, Registry *registry);
extern TupleTableSlot *rereader_salvage(Rereader *self, const Message *message);
extern TupleTableSlot *rereader_find_departure(Rereader *self, const Message *message,
											   const TupleTableSlot *row,
											   const Bitmapset *key_columns);
extern void rereader_mark_changes(Rereader *self, const Message *message, TupleTableSlot *row);
extern bool reread_is_marked_changed(Datum headers, const char *column);

#endif
